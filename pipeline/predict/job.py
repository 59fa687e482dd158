"""Predicting: embed as the model's training data was, then apply its heads."""

from pathlib import Path

import numpy as np
import pandas as pd

from ..bundle import HEADS
from ..cohort import AnySource, read_source, source_digest, write_table
from ..embed import NothingUsableError, embedded
from ..errors import RefusalError
from ..model import TrainedModel, paces, predictions
from ..report import write_subject_pages
from ..store import claimed, digest, file_digest

KIND = "predictions"
MAX_AGE = 125


def predict(
    model: str | Path,
    source: AnySource,
    out: str | Path,
    *,
    age: float | None = None,
    workers: int | None = None,
) -> pd.DataFrame:
    """Write `predictions.csv` and a page for each subject to `out`, and return the table's rows.

    Args:
        age: the true age, for a source of one scan.
    """
    trained, out = TrainedModel(model), Path(out)
    if (heads := trained.heads) is None:
        raise RefusalError(
            f"{model} has no heads, so it can embed but not predict. Name the folder `model` of a study, "
            "or starter. `lne study --pretrained` fits heads to a training run."
        )
    source = trained.reading(source)
    given = read_source(source)
    if age is not None and (len(given) > 1 or not 0 <= age <= MAX_AGE):
        raise RefusalError(
            f"--age is for one scan, from 0 to {MAX_AGE}. For several, give a table with `age`."
        )
    settings = {
        "the digest of the model": digest([*map(file_digest, (trained.weights, trained.folder / HEADS))])[
            :12
        ],
        "the digest of the source's path and options": source_digest(source)[:12],
    }
    with claimed(out, KIND, settings, results=("predictions.csv", "embeddings")):
        try:
            done = embedded(trained.folder, source, out / "embeddings", workers)
            qc, cohort, z = done.qc, done.volumes.cohort, done.z.astype(float)
            pairs, own_paces = done.pairs, done.paces
        except NothingUsableError as error:
            qc, cohort, z = error.qc, given[:0], np.zeros((0, len(heads.spread.centre)))
            own_paces = paces(cohort, pairs := trained.pairs_of(cohort), z[:, 0], trained.year)
        table = predictions(heads, cohort if age is None else cohort.assign(age=age), z, pairs, own_paces)
        table = _with_verdicts(table.assign(place=list(heads.field.place(z))), qc)
        write_subject_pages(out, table, heads)
        table = table.drop(columns=["years", "place"]).round(4)
        write_table(table, out / "predictions.csv")
    return table


def _with_verdicts(table: pd.DataFrame, qc: pd.DataFrame) -> pd.DataFrame:
    """Give every scan a row, in which one that failed has no number, with its `status` and `reason`."""
    qc = qc.reindex(columns=["subject", "session", "status", "reason", "used_for"], fill_value="")
    table, statuses, reasons = qc.merge(table, "left", on=["subject", "session"]), [], []
    for row in table.itertuples():
        doubts, withheld = [row.reason], []
        if row.status != "failed":
            doubts += [*row.cautions, "the model was fitted to this scan" if row.used_for else ""]
            withheld = row.withheld
        status = row.status or "ok"
        statuses.append("flagged" if status == "ok" and any(doubts) else status)
        reasons.append("; ".join(filter(None, [*doubts, *withheld])))
    table = table.drop(columns=["status", "reason", "used_for", "cautions", "withheld"])
    return table.assign(status=statuses, reason=reasons)
