"""`lne demo`: every stage on a small simulated cohort."""

from pathlib import Path
from typing import Any

import pandas as pd

from ..bundle import check_device
from ..cohort import Cohort
from ..embed import EmbeddingJob
from ..errors import RefusalError
from ..model import Model
from ..preprocess import preprocess
from ..report import Arrows, arrow_field
from ..simulate import simulate
from ..store import claimed, replacing
from ..study import study
from ..train import train

KIND = "a demo"
SUBJECTS = 14
VISITS = 3
SPACING = 3.0
# So small a cohort needs small batches to get enough steps.
TRAINING = {"epochs": 3, "batch_size": 12}
STUDY: dict[str, Any] = {
    "targets": ["age", "diagnosis=NC,AD"],
    "methods": ["lne", "scratch"],
    "folds": 2,
    "finetune_epochs": 1,
    "settings": {"epochs": 1, "batch_size": 9},
}


def run_demo(out: str | Path, *, workers: int | None = None, device: str | None = None) -> pd.DataFrame:
    """Run each command in a folder of `out`, draw `arrows.png`, and return the QC rows."""
    out, place = Path(out), {} if device is None else {"device": device}
    check_device(device)
    with claimed(out, KIND, {}):
        simulate(out / "raw", subjects=SUBJECTS, visits=VISITS, spacing=SPACING, workers=workers)
        qc = preprocess(out / "raw", out / "preprocessed", workers=workers, device=device)
        cohort = Cohort.of(out / "preprocessed")
        train(cohort, out / "model", TRAINING | place)
        embeddings = EmbeddingJob(Model.load(out / "model", device), cohort, out / "embeddings").run(workers)
        first, second = embeddings.pairs["first"], embeddings.pairs.second
        arrows = Arrows(embeddings.z[first], embeddings.z[second], cohort.scans.age[first].to_numpy())
        title = f"{len(arrows.age)} pairs of visits of {SUBJECTS} simulated subjects"
        intervals = None if embeddings.year is None else embeddings.pairs.interval.to_numpy()
        figure = arrow_field({title: arrows}, intervals)
        with replacing(out / "arrows.png") as partial:
            figure.savefig(partial, dpi=150)
        options = STUDY | {"settings": STUDY["settings"] | place}
        for name, cause in study(cohort, out / "study", workers=workers, **options).items():
            raise RefusalError(f"The demo's study failed at {name}: {cause}")
    return qc
