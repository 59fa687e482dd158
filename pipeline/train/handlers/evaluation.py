"""Scoring a finished run on subjects that it never trained on."""

from pathlib import Path
from typing import Any

from ignite.engine import Events

from ....models import Clustering, Objective
from ...bundle import running_workflow
from ...errors import RefusalError
from ...model import CHECKPOINT, Model, read_tensors
from ...runtime import logger
from ...store import digest, file_digest, write_json
from ..method import method_defaults
from ..pairs import PairDataset
from ..split import Split


class EvaluationHandler:
    """Load the run's last checkpoint before an evaluator starts, and write its metrics when it ends."""

    def __init__(
        self,
        *,
        folder: str | Path,
        output_dir: str | Path,
        recipe: str,
        split: Split,
        pairs: PairDataset,
        loss: Objective,
    ) -> None:
        self.model = Model.load(folder)
        self.model.require_recipe(recipe)
        config = running_workflow().parser.get()
        for name in ("method", "batch_size", *method_defaults()):
            stored = self.model.settings.get(name)
            if config.get(name) != stored:
                raise RefusalError(
                    f"The model was trained with {name} {stored}, not {config.get(name)}. "
                    f"Evaluate it with the train.json in {self.model.folder / 'configs'}."
                )
        # Named for the weights and the data, so that one evaluation never replaces another.
        identity = digest([file_digest(self.model.folder / CHECKPOINT), split.fingerprints, pairs.pairs])
        self.path = Path(str(output_dir)) / f"evaluation-{identity[:8]}.json"
        self.pairs, self.loss = pairs, loss

    def attach(self, engine: Any) -> None:
        """Follow this evaluator's run."""
        engine.add_event_handler(Events.STARTED, self._load)
        engine.add_event_handler(Events.COMPLETED, self._write)

    def _load(self, engine: Any) -> None:
        state = read_tensors(self.model.folder / CHECKPOINT)
        engine.network.load_state_dict(state["network"])
        self.loss.clusterings = [Clustering(*c).to(engine.state.device) for c in state["clusterings"]]
        self.epoch = state["epoch"]

    def _write(self, engine: Any) -> None:
        counts = {"epoch": self.epoch, "subjects": len(self.pairs.subjects), "pairs": len(self.pairs)}
        write_json(self.path, counts | engine.state.metrics)
        scores = "  ".join(f"{name} {value:.3f}" for name, value in engine.state.metrics.items())
        logger.info(f"{counts['subjects']} unseen subjects: {scores}\nWrote {self.path}")
