"""Where a study keeps each piece of finished work."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....models import method_names
from ...model import Model
from .tasks import Task

KIND = "a study"
FOLDS = "folds"
MODEL = "model"
EVERYONE = "all"
"""In place of a fold: the final model's, which tests nobody."""
FROZEN, FINETUNED = "frozen", "finetuned"
UNTRAINED = "scratch"
"""The method whose frozen encoder is the control `random`."""
RANDOM, VOXELS, COVARIATES = CONTROLS = ("random", "voxels", "covariates")
PRETRAINED = "pretrained-"


@dataclass(frozen=True)
class Place:
    """The files of one method, or of the control `voxels`, in one fold."""

    out: Path
    fold: str
    method: str

    @property
    def table(self) -> Path:
        """The fold's training and validation scans. Pretraining is given nothing else."""
        return self.out / FOLDS / self.fold / "cohort.csv"

    @property
    def run(self) -> Path:
        """The folder of the pretraining run."""
        return self.table.parent / self.method / "run"

    @property
    def embeddings(self) -> Path:
        """The file of the frozen encoder's z (N, 1024), with a row for each of the cohort's scans."""
        return self.run.parent / "z.npy"

    def forecast_embeddings(self, forecast: str) -> Path:
        """The file like `embeddings`, but of the `forecast_images` that have this digest."""
        return self.run.parent / f"z-{forecast}.npy" if forecast else self.embeddings

    def head(self, task: Task, encoder: str) -> Path:
        """Return the file of a task's head and its test predictions. `encoder` is `FROZEN` or `FINETUNED`."""
        return self.run.parent / f"{task.key}-{encoder}.pt"

    def model(self) -> Model:
        """Load the model that pretraining left here."""
        return Model.load(self.run)

    def z(self, task: Task | None = None) -> np.ndarray:
        """Return the frozen encoder's z of every scan of the cohort, or of the volumes that `task` reads."""
        return np.load(self.forecast_embeddings(task.forecast if task else ""), mmap_mode="r")


def stored_methods(out: Path) -> list[str]:
    """Return the methods that have z in any fold of the study in `out`, the pretrained ones last."""
    stored = {path.parent.name for path in out.glob(f"{FOLDS}/[0-9]*/*/z.npy")}
    pretrained = sorted(name for name in stored if name.startswith(PRETRAINED))
    return [name for name in method_names() if name in stored] + pretrained


def controls_last(methods: Iterable[str]) -> list[str]:
    """Return each name once, in the order given but with the controls at the end."""
    return sorted(dict.fromkeys(methods), key=lambda method: method in CONTROLS)
