"""`lne predict`: embed as the model's training data was, apply its heads, and write the pages."""

from pathlib import Path

import pandas as pd

from ..bundle import HEADS
from ..cohort import MAX_AGE, TIME_CAUTION, AnyCohort, write_table
from ..embed import EmbeddingJob
from ..errors import RefusalError
from ..model import Model, Predictions, pace_by_region
from ..report import write_subject_pages
from ..store import claimed, digest, file_digest

KIND = "predictions"


def predict(
    model: str | Path | Model,
    source: AnyCohort,
    out: str | Path,
    *,
    age: float | None = None,
    workers: int | None = None,
) -> pd.DataFrame:
    """Write `predictions.csv` and a page for each subject to the folder `out`, and return the table's rows.

    Args:
        model: a study's model, or `"starter"`.
        source: raw scans or preprocessed volumes.
        age: the true age in years, at the first visit of a source of one subject.
        workers: processes for preprocessing. By default one a core.
    """
    model, out = Model.load(model), Path(out)
    heads = model.require_heads()
    job = EmbeddingJob(model, source, out / "embeddings")
    ages = None if age is None else _ages(job.cohort.scans, age)
    with_heads = digest([model.digest, file_digest(model.folder / HEADS)])[:12]
    settings = job.settings | {"the digest of the model": with_heads}
    with claimed(out, KIND, settings, results=("predictions.csv", "embeddings")):
        embeddings = model.embed_volumes(job.volumes(workers))
        if ages is not None:
            embeddings = embeddings.with_ages(embeddings.volumes.scans.session.map(ages))
        if len(embeddings.z):
            job.write(embeddings)
        predictions = Predictions.of(heads, embeddings)
        drivers = pace_by_region(embeddings)
        write_subject_pages(out, predictions, embeddings, drivers)
        write_table(drivers.round(4), out / "pace_by_region.csv")
        table = predictions.table.round(4)
        write_table(table, out / "predictions.csv")
    return table


def _ages(scans: pd.DataFrame, first_age: float) -> pd.Series:
    """Return the age at each of one subject's scans, by session."""
    is_timed = scans.years.notna().all() and TIME_CAUTION not in scans and scans.subject.nunique() == 1
    if not (len(scans) == 1 or is_timed) or not 0 <= first_age <= MAX_AGE:
        raise RefusalError(
            f"--age is for one scan, or the first of one person's dated visits, from 0 to {MAX_AGE}. "
            "For others, give a table with `age`."
        )
    return first_age + scans.set_index("session").years.fillna(0)
