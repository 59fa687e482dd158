"""A run's folder: the settings that identify the run, and the bundle and model that are written to it."""

import json
import re
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from ....models import Encoder
from ...bundle import (
    CARD,
    HEADS,
    INFERENCE,
    METADATA,
    PARTS,
    WEIGHTS,
    parts_of,
    remove_starter,
    running_workflow,
    with_data_source,
    with_encoder,
)
from ...cohort import DIGEST_COLUMNS
from ...dataset import modality_of
from ...errors import RefusalError
from ...model import CHECKPOINT, MODEL_KIND, Model, as_bytes, read_tensors
from ...store import as_json, claim, digest, write_files
from ..network import description_of
from ..pairs import PairDataset
from ..split import Split

LOCATION_IDS = ("_meta_", "imports", "bundle_root", "dataset_dir", "init", "first_model", "anatomy_cache")
EXECUTION_IDS = ("device", "amp", "cache_gb", "scans", "epochs", "val_interval")
"""Both may change when a run resumes. Every other id, each `_target_` too, is part of its identity."""
ANATOMY_IDS = re.compile(r"(parts::)?anatomy_steps|parts::folder|anatomy::.*|.*::anatomy")
"""These follow from the epochs, which may be raised. The checkpoint says what that stage did."""
LIBRARIES = ("lne-mri", "torch", "monai", "pytorch-ignite", "scikit-learn", "numpy")


def _flattened(config: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value of a config under its id, such as `train::trainer::max_epochs`."""
    for key, value in config.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}::")
        else:
            yield f"{prefix}{key}", value


def _config_identity(config: dict[str, Any]) -> dict[str, Any]:
    """Return the ids of a config that decide the weights after a given epoch."""
    deciding = {key: value for key, value in config.items() if key not in LOCATION_IDS + EXECUTION_IDS}
    ids = {name: value for name, value in _flattened(deciding) if not ANATOMY_IDS.fullmatch(name)}
    for name in ("train::trainer::max_epochs", "parts::size"):  # The recipe has the size.
        ids.pop(name, None)
    return json.loads(json.dumps(ids, default=lambda value: type(value).__name__))


def _data_identity(sides: Mapping[str, PairDataset], fingerprints: list[str]) -> dict[str, Any]:
    """Return digests of the volumes, and of the pairs that train and validate."""
    pairs = [
        [(fingerprints[p.first], fingerprints[p.second], p.interval, p.subject) for p in side.pairs]
        for side in sides.values()
    ]
    return {
        "the number of scans": len(fingerprints),
        "the digest of the volumes": digest(sorted(fingerprints))[:12],
        "the digest of the pairs, their intervals and the split": digest(pairs)[:12],
    }


def _hashes(side: PairDataset, fingerprints: list[str]) -> list[str]:
    """Return hashes of the volumes and of their raw scans, which other preprocessing leaves the same."""
    scans = {scan for pair in side.pairs for scan in (pair.first, pair.second)}
    raw = {side.scans.data[scan].get(name) for scan in scans for name in DIGEST_COLUMNS} - {None, ""}
    return sorted({fingerprints[scan] for scan in scans} | raw)


class RunFolder:
    """The folder of the run that the running config describes.

    Args:
        sides: the `training` and the `validation` pairs. The others are as `RunHandler`'s.
    """

    def __init__(
        self, path: Path, recipe: str, split: Split, sides: Mapping[str, PairDataset], init: Model | None
    ) -> None:
        workflow = running_workflow()
        self.config, self.bundle = workflow.parser.get(), workflow.config_root_path.resolve().parent
        self.path, self.in_place = path, self.bundle == path.resolve()
        self.settings = (
            {"recipe": recipe} | _data_identity(sides, split.fingerprints) | _config_identity(self.config)
        )
        self.fingerprints = {name: _hashes(side, split.fingerprints) for name, side in sides.items()}
        self.pair_rules = sides["training"].rules
        self.is_simulated = any(item.get("simulated") == "yes" for item in sides["training"].scans.data)
        self.licence = None if init is None else init.licence
        self.anatomy_steps = 0 if init is None else init.anatomy_steps
        if init is not None:
            self.is_simulated |= init.is_simulated
            self.settings["the digest of init"] = init.digest[:12]
            # What the first weights were trained on, these are too.
            seen = {*self.fingerprints["training"], *init.fingerprints["training"]}
            self.fingerprints["training"] = sorted(seen)
        self._lock: FileLock | None = None

    def open(self, encoder: Encoder) -> dict[str, Any] | None:
        """Lock the folder, and return its checkpoint if it has one. Refuse a folder of another run."""
        self.description = description_of(encoder)
        if self.in_place:
            remove_starter(self.path)
        may_hold = (*PARTS, "models") if self.in_place else ()
        self._lock = claim(
            self.path, MODEL_KIND, self.settings, may_hold=may_hold, results=(CHECKPOINT, WEIGHTS)
        )
        if (self.path / CHECKPOINT).exists():
            return read_tensors(self.path / CHECKPOINT)
        if (self.path / WEIGHTS).exists():
            raise RefusalError(f"{self.path} has no {CHECKPOINT} to go on from. Use another folder.")
        return None

    def record_anatomy(self, steps: int, hashes: list[str]) -> None:
        """Note that the first weights were learned in so many steps, from the scans with these hashes."""
        self.anatomy_steps = steps
        self.fingerprints["training"] = sorted({*self.fingerprints["training"], *hashes})

    def release(self) -> None:
        """Unlock the folder."""
        if self._lock is not None:
            self._lock.release()

    def write_bundle(self, encoder: Encoder) -> None:
        """Copy in the running bundle with this run's settings. In the bundle itself, describe the run."""
        files = parts_of(self.bundle)
        if self.in_place:
            files = {name: content for name, content in files.items() if name in (METADATA, INFERENCE)}
        else:
            shareable = {key: value for key, value in self.config.items() if key != "_meta_"}
            shareable |= {"bundle_root": ".", "dataset_dir": None, "init": None}
            shareable |= {name: None for name in shareable if name == "anatomy_cache"}
            files["configs/train.json"] = as_json(json.loads(json.dumps(shareable, default=str)))
        if METADATA in files:
            scans = modality_of(self.settings["recipe"]).plural
            files[METADATA] = with_data_source(
                files[METADATA], scans, is_simulated=self.is_simulated, has_terms=bool(self.licence)
            )
        write_files(self.path, with_encoder(files, self.description, encoder.latent_size))

    def has_heads_for(self, epochs: int) -> bool:
        """Tell whether the folder holds an intact model with heads, trained for just so many epochs."""
        try:
            return (self.path / HEADS).exists() and Model.load(self.path).manifest.get("epochs") == epochs
        except RefusalError:
            return False

    def write_model(self, encoder: Encoder, epochs: int) -> None:
        """Save the encoder as the folder's model. A study's model that was here moves to `checkpoints`."""
        manifest = {
            "epochs": epochs,
            "anatomy_steps": self.anatomy_steps,
            "simulated": self.is_simulated,
            "pair_rules": self.pair_rules,
            "versions": {name: version(name) for name in LIBRARIES},
            "settings": self.settings,
            **({"encoder": self.description} if self.description else {}),
        }
        # Heads that were fitted to the earlier weights would give wrong numbers with these.
        had_heads = (self.path / HEADS).exists()
        outdated = [self.path / name for name in (WEIGHTS, HEADS, CARD)] if had_heads else []
        backups = {
            f"checkpoints/earlier-{path.name}": path.read_bytes() for path in outdated if path.exists()
        }
        weights = as_bytes({name: value.cpu() for name, value in encoder.state_dict().items()})
        Model(weights, manifest, self.fingerprints, licence=self.licence).save(self.path, backups)
        if had_heads:
            (self.path / CARD).unlink(missing_ok=True)
