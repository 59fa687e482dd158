"""Starting or resuming a run, a checkpoint after each epoch, and finishing."""

from pathlib import Path
from typing import Any

from ignite.engine import Events

from ....models import TissueNetwork
from ...errors import RefusalError
from ...model import CHECKPOINT, Model, write_tensors
from ...store import shareable_logger
from ..anatomy import AnatomyStage
from ..axis import with_axis
from ..pairs import PairDataset
from ..ranks import on_first_rank, rank, world_size
from ..split import Split
from ..summary import write_summary
from .folder import RunFolder
from .log import MetricsLog


class RunHandler:
    """Keep a `SupervisedTrainer`'s run in `folder`, going on from the checkpoint there if there is one.

    Nothing is written before the trainer starts. It must be the trainer's last handler.

    Args:
        recipe: how the volumes were preprocessed.
        init: the model whose encoder training started from.
        anatomy: the stage that comes before the first epoch.
        ageing_axis: end by fitting the encoder's ageing axis, with this `seed`.
    """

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
        anatomy: AnatomyStage | None = None,
        ageing_axis: bool = False,
        seed: int = 0,
    ) -> None:
        self.sides = {"training": training, "validation": validation}
        # MONAI's runner turns a name such as 2024 into a number.
        self.folder = RunFolder(Path(str(folder)), recipe, split, self.sides, init)
        self.log, self.ageing_axis, self.seed, self.recipe = log, ageing_axis, seed, recipe
        self.anatomy, self.init = anatomy, init
        self.learned: dict[str, Any] = {}

    def attach(self, engine: Any) -> None:
        """Follow this trainer's run. Under torchrun only the first rank writes."""
        if not isinstance(engine.state.max_epochs, int) or engine.state.max_epochs < 1:
            raise ValueError(f"epochs must be a whole number from 1 up, got {engine.state.max_epochs!r}")
        self.log.attach(engine)
        engine.add_event_handler(Events.STARTED, self._start)
        if rank() == 0:
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._checkpoint)
            engine.add_event_handler(Events.COMPLETED, self._finish)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._abandon)

    def _start(self, engine: Any) -> None:
        if (checkpoint := on_first_rank(lambda: self.folder.open(engine.network.encoder))) is not None:
            self._resume(engine, checkpoint)
        else:
            self._take_first_weights(engine)
        if self.learned:
            self.folder.record_anatomy(**self.learned)
        if rank() == 0:
            self.folder.write_bundle(engine.network.encoder)
            self.log.open(self.folder.path)
        training, validation = self.sides.values()
        in_ranks = f" in each of {world_size()} ranks" if world_size() > 1 else ""
        shareable_logger.info(
            f"Training on {len(training)} pairs of {len(training.subjects)} subjects and validating on "
            f"{len(validation)} of {len(validation.subjects)}, on {engine.state.device}{in_ranks}."
        )

    def _take_first_weights(self, engine: Any) -> None:
        network, stage = engine.network, self.anatomy
        if self.init and self.init.decoder_state and self.init.decoder and hasattr(network, "decoder"):
            network.decoder.load_state_dict(self.init.decoder.state_dict())
        if stage is not None and stage.steps:
            result = on_first_rank(lambda: stage.run(engine.state.device))
            # A momentum encoder has a copy.
            for each in network.modules():
                if isinstance(each, TissueNetwork):
                    each.load_state_dict(result["weights"])
            self.learned = {"steps": stage.steps, "hashes": result["hashes"]}

    def _checkpoint(self, engine: Any) -> None:
        # MONAI's CheckpointSaver has another layout than stored runs, and needs a state_dict of every part.
        checkpoint = {
            "epoch": engine.state.epoch,
            "network": engine.network.state_dict(),
            "optimizer": engine.optimizer.state_dict(),
            "scaler": engine.scaler and engine.scaler.state_dict(),
            "clusterings": [list(clustering.to("cpu")) for clustering in engine.loss_function.clusterings],
            "metrics": self.log.rows,
            "anatomy": self.learned,
        }
        write_tensors(checkpoint, self.folder.path / CHECKPOINT)
        self.log.write()

    def _resume(self, engine: Any, checkpoint: dict[str, Any]) -> None:
        epoch = checkpoint["epoch"]
        if epoch > engine.state.max_epochs:
            raise RefusalError(
                f"{self.folder.path} has had {epoch} epochs, more than the {engine.state.max_epochs} "
                "asked for. Ask for that many or more, or use another folder."
            )
        self.learned = checkpoint.get("anatomy", {})
        wanted = self.anatomy.steps if self.anatomy else 0
        if self.learned and self.learned["steps"] != wanted:
            raise RefusalError(
                f"{self.folder.path} began with anatomy_steps={self.learned['steps']}, not {wanted}. "
                "Give that, or use another folder."
            )
        if wanted and not self.learned:
            shareable_logger.warning(
                "This run began without learning to ignore the scanner, and goes on so. "
                "A run in a new folder would learn that first."
            )
        engine.network.load_state_dict(checkpoint["network"])
        engine.optimizer.load_state_dict(checkpoint["optimizer"])
        if engine.scaler is not None and checkpoint["scaler"]:
            engine.scaler.load_state_dict(checkpoint["scaler"])
        engine.state.epoch, engine.state.iteration = epoch, epoch * engine.state.epoch_length
        self.log.rows = checkpoint["metrics"]
        shareable_logger.info(f"Going on after epoch {epoch}.")

    def _finish(self, engine: Any) -> None:
        self.log.close()
        # A study's model that has had no further epoch stays as it is.
        if not self.folder.has_heads_for(engine.state.epoch):
            encoder = engine.network.encoder
            if self.ageing_axis:
                encoder = with_axis(encoder, self.sides["training"], self.seed, self.recipe)
            # The summary checks the last step's embedding, so it comes before the weights.
            write_summary(
                engine.network, encoder, self.sides, self.log.rows, self.folder.path / "report.html"
            )
            self.folder.write_model(encoder, engine.state.epoch)
        self.folder.release()

    def _abandon(self, engine: Any, error: BaseException) -> None:
        self.folder.release()
        raise error
