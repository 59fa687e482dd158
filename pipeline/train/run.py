"""A run's folder: starting or resuming in it, a checkpoint each epoch, and the finished bundle."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock
from ignite.engine import Events

from ..bundle import (
    CARD,
    HEADS,
    METADATA,
    PARTS,
    WEIGHTS,
    flattened,
    parts_of,
    remove_starter,
    running_workflow,
    with_data_source,
)
from ..cohort import DIGEST_COLUMNS
from ..dataset import modality_of
from ..errors import RefusalError
from ..model import CHECKPOINT, MODEL_KIND, Model, as_bytes, read_tensors, write_tensors
from ..runtime import logger
from ..store import as_json, claim, digest, write_files
from .axis import with_axis
from .log import MetricsLog
from .pairs import PairDataset
from .ranks import from_first, rank, ranks
from .split import Split
from .summary import write_summary

# Ids that say where and how long a run goes, and may change when it resumes.
FREE = (
    "_meta_",
    "bundle_root",
    "dataset_dir",
    "imports",
    "init",
    "first_model",
    "device",
    "amp",
    "cache_gb",
    "scans",
    "epochs",
    "val_interval",
)
FREE_IN_TRAINER = "train::trainer::max_epochs"
LIBRARIES = ("lne-mri", "torch", "monai", "pytorch-ignite", "scikit-learn", "numpy")


def result_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Return the ids of a config that decide the weights after a given epoch."""
    kept = dict(flattened({key: value for key, value in config.items() if key not in FREE}))
    kept.pop(FREE_IN_TRAINER, None)
    return json.loads(json.dumps(kept, default=lambda value: type(value).__name__))


def _fingerprints(side: PairDataset, split: Split) -> list[str]:
    """Return hashes of the volumes and of their raw scans, which other preprocessing leaves the same."""
    scans = {scan for pair in side.pairs for scan in (pair.first, pair.second)}
    raw = {side.scans.data[scan].get(name) for scan in scans for name in DIGEST_COLUMNS} - {None, ""}
    return sorted({split.fingerprints[scan] for scan in scans} | raw)


class RunHandler:
    """Own `folder` while a `SupervisedTrainer` runs. Nothing is written before it starts. It belongs last."""

    def __init__(
        self,
        *,
        folder: str | Path,
        recipe: str,
        split: Split,
        training: PairDataset,
        validation: PairDataset,
        log: MetricsLog,
        init: Model | None = None,
        ageing_axis: bool = False,
        seed: int = 0,
    ) -> None:
        workflow = running_workflow()
        self.config, self.source = workflow.parser.get(), workflow.config_root_path.resolve().parent
        self.folder = Path(str(folder))
        self.training = training
        self.validation = validation
        self.log = log
        self.ageing_axis = ageing_axis
        self.seed = seed
        sides = {"training": training, "validation": validation}
        pairs = [
            [
                (split.fingerprints[p.first], split.fingerprints[p.second], p.interval, p.subject)
                for p in side.pairs
            ]
            for side in sides.values()
        ]
        self.fingerprints = {name: _fingerprints(side, split) for name, side in sides.items()}
        self.settings: dict[str, Any] = {
            "recipe": recipe,
            "the number of scans": len(split.fingerprints),
            "the digest of the volumes": digest(sorted(split.fingerprints))[:12],
            "the digest of the pairs, their intervals and the split": digest(pairs)[:12],
            **result_settings(self.config),
        }
        self.is_simulated = any(item.get("simulated") == "yes" for item in training.scans.data)
        self.licence = None if init is None else init.licence
        if init is not None:
            self.is_simulated |= init.is_simulated
            self.settings["the digest of init"] = init.digest[:12]
            # What the first weights were trained on, these are too.
            self.fingerprints["training"] = sorted(
                {*self.fingerprints["training"], *init.fingerprints["training"]}
            )
        self._lock: FileLock | None = None

    def attach(self, engine: Any) -> None:
        if not isinstance(engine.state.max_epochs, int) or engine.state.max_epochs < 1:
            raise ValueError(f"epochs must be a whole number from 1 up, got {engine.state.max_epochs!r}")
        self.log.attach(engine)
        engine.add_event_handler(Events.STARTED, self._start)
        if rank() == 0:
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._checkpoint)
            engine.add_event_handler(Events.COMPLETED, self._finish)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._abandon)

    def _open(self) -> dict[str, Any] | None:
        """Take the folder, and return its checkpoint if it has one."""
        in_place = self.source == self.folder.resolve()
        if in_place:
            remove_starter(self.folder)
        may_hold = (*PARTS, "models") if in_place else ()
        self._lock = claim(
            self.folder, MODEL_KIND, self.settings, may_hold=may_hold, results=(CHECKPOINT, WEIGHTS)
        )
        if (self.folder / CHECKPOINT).exists():
            return read_tensors(self.folder / CHECKPOINT)
        if (self.folder / WEIGHTS).exists():
            raise RefusalError(f"{self.folder} has no {CHECKPOINT} to go on from. Use another folder.")
        return None

    def _describe(self) -> None:
        files = parts_of(self.source)
        if self.source == self.folder.resolve():
            files = {name: content for name, content in files.items() if name == METADATA}
        else:
            shareable = {key: value for key, value in self.config.items() if key != "_meta_"}
            shareable |= {"bundle_root": ".", "dataset_dir": None, "init": None}
            files["configs/train.json"] = as_json(json.loads(json.dumps(shareable, default=str)))
        if METADATA in files:
            what = modality_of(self.settings["recipe"]).plural
            files[METADATA] = with_data_source(
                files[METADATA], what, is_simulated=self.is_simulated, has_terms=bool(self.licence)
            )
        write_files(self.folder, files)
        self.log.open(self.folder)

    def _start(self, engine: Any) -> None:
        if (state := from_first(self._open)) is not None:
            self._restore(engine, state)
        if rank() == 0:
            self._describe()
        logger.info(
            f"Training on {len(self.training)} pairs of {len(self.training.subjects)} subjects "
            f"and validating on {len(self.validation)} of {len(self.validation.subjects)}, "
            f"on {engine.state.device}" + f" in each of {ranks()} ranks" * (ranks() > 1) + "."
        )

    def _restore(self, engine: Any, state: dict[str, Any]) -> None:
        if state["epoch"] > engine.state.max_epochs:
            raise RefusalError(
                f"{self.folder} has had {state['epoch']} epochs, more than the {engine.state.max_epochs} "
                "asked for. Ask for that many or more, or use another folder."
            )
        engine.network.load_state_dict(state["network"])
        engine.optimizer.load_state_dict(state["optimizer"])
        if engine.scaler is not None and state["scaler"]:
            engine.scaler.load_state_dict(state["scaler"])
        engine.state.epoch, engine.state.iteration = (
            state["epoch"],
            state["epoch"] * engine.state.epoch_length,
        )
        self.log.rows = state["metrics"]
        logger.info(f"Going on after epoch {state['epoch']}.")

    def _checkpoint(self, engine: Any) -> None:
        state = {
            "epoch": engine.state.epoch,
            "network": engine.network.state_dict(),
            "optimizer": engine.optimizer.state_dict(),
            "scaler": engine.scaler and engine.scaler.state_dict(),
            "clusterings": [list(each.to("cpu")) for each in engine.loss_function.clusterings],
            "metrics": self.log.rows,
        }
        write_tensors(state, self.folder / CHECKPOINT)
        self.log.write()

    def _is_whole_after(self, epoch: int) -> bool:
        try:
            return Model.load(self.folder).manifest.get("epochs") == epoch
        except RefusalError:
            return False

    def _finish(self, engine: Any) -> None:
        self.log.close()
        encoder = engine.network.encoder
        has_heads = (self.folder / HEADS).exists()
        if has_heads and self._is_whole_after(engine.state.epoch):
            # A study's model that has had no further epoch stays as it is.
            self._release()
            return
        if self.ageing_axis:
            encoder = with_axis(encoder, self.training, self.seed)
        # The summary checks the last step's embedding, so it comes before the weights.
        write_summary(
            engine.network,
            encoder,
            self.training,
            self.validation,
            self.log.rows,
            self.folder / "report.html",
        )
        weights = {name: value.cpu() for name, value in encoder.state_dict().items()}
        # Heads that were fitted to the earlier weights would give wrong numbers with these.
        outdated = [name for name in (WEIGHTS, HEADS, CARD) if has_heads and (self.folder / name).exists()]
        kept = {
            f"checkpoints/earlier-{Path(name).name}": (self.folder / name).read_bytes() for name in outdated
        }
        manifest = {
            "epochs": engine.state.epoch,
            "simulated": self.is_simulated,
            "pair_rules": self.training.rules,
            "versions": {name: version(name) for name in LIBRARIES},
            "settings": self.settings,
        }
        Model(as_bytes(weights), manifest, self.fingerprints, licence=self.licence).save(self.folder, kept)
        if has_heads:
            (self.folder / CARD).unlink(missing_ok=True)
        self._release()

    def _abandon(self, engine: Any, error: BaseException) -> None:
        self._release()
        raise error

    def _release(self) -> None:
        if self._lock is not None:
            self._lock.release()
