"""Where a study keeps each piece of finished work."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....models import method_names
from .targets import Task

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
        return self.table.parent / self.method / "run"

    @property
    def embeddings(self) -> Path:
        return self.run.parent / "z.npy"

    def forecast_embeddings(self, forecast: str) -> Path:
        """The file like `embeddings`, but of the `forecast_images` that have this digest."""
        return self.run.parent / f"z-{forecast}.npy" if forecast else self.embeddings

    def head(self, task: Task, encoder: str) -> Path:
        return self.run.parent / f"{task.key}-{encoder}.pt"

    def z(self, task: Task | None = None) -> np.ndarray:
        """Return the frozen encoder's z of every scan of the cohort, or of the volumes that `task` reads."""
        return np.load(self.forecast_embeddings(task.forecast if task else ""), mmap_mode="r")


def stored_methods(out: Path) -> list[str]:
    found = {path.parent.name for path in out.glob(f"{FOLDS}/[0-9]*/*/z.npy")}
    return [*(n for n in method_names() if n in found), *sorted(n for n in found if n.startswith(PRETRAINED))]
