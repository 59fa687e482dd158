"""`lne demo`: every stage on a small simulated cohort."""

from pathlib import Path

import pandas as pd

from .embed import embed
from .folder import claimed, replacing
from .preprocess import preprocess
from .report import Arrows, arrow_field
from .simulate import simulate
from .train import train

KIND = "a demo"
SUBJECTS = 20
VISITS = 3
SPACING = 3.0
# So small a cohort needs small batches to get enough steps.
TRAINING = {"epochs": 10, "batch_size": 12}


def demo(out: str | Path, *, workers: int | None = None) -> pd.DataFrame:
    """Simulate, preprocess, train and embed in folders of `out`, draw `arrows.png`, return the QC rows."""
    out = Path(out)
    with claimed(out, KIND, {}):
        simulate(out / "raw", subjects=SUBJECTS, visits=VISITS, spacing=SPACING, workers=workers)
        qc = preprocess(out / "raw", out / "preprocessed", workers=workers)
        train(out / "preprocessed", out / "model", TRAINING)
        embed(out / "model", out / "preprocessed", out / "embeddings")
        arrows = _arrows(out / "embeddings", out / "preprocessed/cohort.csv")
        figure = arrow_field({f"{len(arrows.age)} pairs of visits of {SUBJECTS} simulated subjects": arrows})
        with replacing(out / "arrows.png") as partial:
            figure.savefig(partial, dpi=150)
    return qc


def _arrows(embeddings: Path, cohort: Path) -> Arrows:
    z = pd.read_csv(embeddings / "embeddings.csv", index_col=["subject", "session"])
    ages = pd.read_csv(cohort, index_col=["subject", "session"]).age
    pairs = pd.read_csv(embeddings / "trajectories.csv")
    start, end = (
        pd.MultiIndex.from_frame(pairs[["subject", side]]) for side in ("session_from", "session_to")
    )
    return Arrows(z.loc[start].to_numpy(), z.loc[end].to_numpy(), ages.loc[start].to_numpy())
