"""Where a study keeps each piece of finished work."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....models import ADDITIONS, method_names
from ...model import Model
from .tasks import Task

KIND = "a study"
FOLDS = "folds"
MODEL = "model"
EVERYONE = "all"
"""In place of a fold: the final model's, which tests nobody."""
FROZEN, FINETUNED = "frozen", "finetuned"
DEFAULT, PAPER, SCRATCH = "lne", "lne-paper", "scratch"
UNTRAINED, RANDOM, MORPHOMETRY, VOXELS, COVARIATES = CONTROLS = (
    "untrained",
    "random",
    "morphometry",
    "voxels",
    "covariates",
)
PRETRAINED = "pretrained-"


def trained_as(method: str) -> str:
    """Return the name that `lne train` has for a study's method. All but `PAPER` get the default's additions.

    The controls `untrained` and `random` are `SCRATCH`, the latter without the histogram start.
    """
    method = SCRATCH if method in (UNTRAINED, RANDOM) else method
    return method + ADDITIONS if method in method_names() and method not in (DEFAULT, PAPER) else method


@dataclass(frozen=True)
class Place:
    """The files of one method or control in one fold."""

    out: Path
    fold: str
    method: str

    @property
    def table(self) -> Path:
        """The fold's training and validation scans. Pretraining is given nothing else."""
        return self.out / FOLDS / self.fold / "cohort.csv"

    @property
    def anatomy(self) -> Path:
        """The folder of the first weights, which the fold's methods learn once and share."""
        return self.table.parent / "anatomy"

    @property
    def folder(self) -> Path:
        """The folder of all the files below. `untrained` shares that of `SCRATCH`."""
        return self.table.parent / (RANDOM if self.method == RANDOM else trained_as(self.method))

    @property
    def run(self) -> Path:
        """The folder of the pretraining run."""
        return self.folder / "run"

    @property
    def search(self) -> Path:
        """The file of the settings that were tried, each with its loss."""
        return self.folder / "search.json"

    def pilot(self, number: int) -> Path:
        """Return the folder of a short run that tries some settings."""
        return self.folder / "pilots" / str(number)

    @property
    def embeddings(self) -> Path:
        """The file of the frozen encoder's z (N, 1024), or a control's measures, for the cohort's scans."""
        return self.folder / "z.npy"

    @property
    def noise(self) -> Path:
        """The file of each scan's standard error in z0 (N,). It is NaN for the subjects that trained."""
        return self.folder / "noise.npy"

    @property
    def earlier_embeddings(self) -> Path:
        """The file of the last wave's `z`, and the `fingerprints` of its volumes."""
        return self.folder / "earlier" / "z.npz"

    @property
    def is_pretrained(self) -> bool:
        """Whether pretraining has ended, on this wave of visits or an earlier one."""
        return self.embeddings.exists() or self.earlier_embeddings.exists()

    def forecast_embeddings(self, forecast: str) -> Path:
        """The file like `embeddings`, but of the `forecast_images` that have this digest."""
        return self.folder / f"z-{forecast}.npy" if forecast else self.embeddings

    def head(self, task: Task, encoder: str) -> Path:
        """Return the file of a task's head and its test predictions. `encoder` is `FROZEN` or `FINETUNED`."""
        return self.folder / f"{task.key}-{encoder}.pt"

    def model(self) -> Model:
        """Load the model that pretraining left here."""
        return Model.load(self.run)

    def z(self, task: Task | None = None) -> np.ndarray:
        """Return the frozen encoder's z of every scan of the cohort, or of the volumes that `task` reads."""
        return np.load(self.forecast_embeddings(task.forecast if task else ""), mmap_mode="r")


def stored_methods(out: Path) -> list[str]:
    """Return the methods that have a folder in any fold of the study in `out`, the pretrained ones last."""
    stored = {path.name for path in out.glob(f"{FOLDS}/[0-9]*/*/")}
    pretrained = sorted(name for name in stored if name.startswith(PRETRAINED))
    return [name for name in method_names() if trained_as(name) in stored] + pretrained


def controls_last(methods: Iterable[str]) -> list[str]:
    """Return each name once, in the order given but with the controls at the end."""
    return sorted(dict.fromkeys(methods), key=lambda method: method in CONTROLS)
