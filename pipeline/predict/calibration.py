"""`lne calibrate`: shift a model's brain age to a new site, from some of its people of known age."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from ..bundle import CARD, WEIGHTS, parts_of
from ..cohort import AnyCohort
from ..dataset import HASHES, people_in
from ..embed import EmbeddingJob
from ..errors import RefusalError
from ..model import COVERAGE, Embeddings, Linear, Model, Number, appearances
from ..report import render_template
from ..runtime import logger
from ..stats import conformal_margin
from ..store import MODEL_KIND, claimed, digest

MIN_PEOPLE = 10
AGE_REACH = 10
"""So many years beyond the ages of a site's people does their shift hold. Brain age leans towards the middle
of a model's ages, and the shift takes up their share of that."""


def calibrate(
    model: str | Path | Model, source: AnyCohort, out: str | Path, *, workers: int | None = None
) -> dict[str, float]:
    """Write to the folder `out` a model whose brain age is right, on average, for the people in `source`.

    Args:
        model: a study's model with a head for age, or `"starter"`.
        source: raw scans or volumes of ten or more healthy people from one scanner, with their `age`.
        workers: processes for preprocessing. By default one a core.

    Returns:
        The number of `people`, the `shift`, the mean absolute `error_before` and `error` after it with each
        person left out in turn, and the new interval's `margin`. All but the first are in years.
    """
    model, out = Model.load(model), Path(out)
    heads = model.require_heads()
    if heads.age is None:
        raise RefusalError(f"{model.folder} has no head for age. A study with --target age gives one.")
    if out.resolve() == model.folder.resolve():
        raise RefusalError("OUT is the model itself. Name a new folder.")
    # A model is meant to be shared, so the scans are preprocessed outside it.
    with tempfile.TemporaryDirectory() as work:
        job = EmbeddingJob(model, source, Path(work))
        _require_enough(job.cohort.scans.reindex(columns=["subject", "age"]).dropna().subject, "have an age")
        whose = {"the digest of the calibration": digest([job.settings, heads.age.linear.bias])[:12]}
        with claimed(out, MODEL_KIND, model.settings | whose, results=(WEIGHTS,)):
            embeddings = model.embed_volumes(job.volumes(workers))
            rows = _usable(embeddings, heads.age)
            age, figures = _shifted(heads.age, rows, appearances(embeddings.volumes)[rows.index])
            seen = {*model.fingerprints.get("heads", []), *rows[HASHES].to_numpy().flat} - {""}
            calibrated = replace(
                model,
                heads=replace(heads, numbers=heads.numbers | {"age": age}),
                manifest={**model.manifest, "settings": model.settings | whose, "calibration": figures},
                fingerprints={**model.fingerprints, "heads": sorted(seen)},
            )
            calibrated.save(out, parts_of(model.folder) | {CARD: _card(model, age, figures)})
    return figures


def _require_enough(person: pd.Series, who: str) -> None:
    if person.nunique() < MIN_PEOPLE:
        raise RefusalError(f"Calibration needs {MIN_PEOPLE} people, and only {person.nunique()} {who}.")


def _usable(embeddings: Embeddings, head: Number) -> pd.DataFrame:
    """Return the `age`, `person`, `HASHES` and `error` of the scans that can tell the site's shift."""
    scans = embeddings.volumes.scans
    _require_enough(scans.subject, "have a usable scan")
    rows = people_in(scans.to_dict("records")).assign(age=scans.age)
    is_seen = pd.Series(embeddings.used_for).ne("").groupby(rows.person).transform("any")
    usable = rows[rows.age.notna() & ~head.is_outside(rows.age) & ~is_seen]
    wanted = f"are new to the model, and of a known age from {head.span[0]:.0f} to {head.span[1]:.0f}"
    _require_enough(usable.person, wanted)
    if len(usable) < len(rows):
        logger.info(f"Calibrating on the {len(usable)} of {len(rows)} scans whose people {wanted}.")
    return usable.assign(error=head.linear(embeddings.z[usable.index].astype(float)) - usable.age)


def _shifted(head: Number, rows: pd.DataFrame, appearance: np.ndarray) -> tuple[Number, dict[str, float]]:
    """Return the head for the site, and its figures. Each person weighs the same."""

    def mean(values: pd.Series) -> float:
        return float(values.groupby(rows.person).mean().mean())

    people, offset = rows.person.nunique(), mean(rows.error)
    others_offset = (people * offset - rows.groupby("person").error.transform("mean")) / (people - 1)
    errors = rows.error - others_offset
    span = [max(head.span[0], rows.age.min() - AGE_REACH), min(head.span[1], rows.age.max() + AGE_REACH)]
    shifted = replace(
        head,
        linear=Linear(head.linear.weight, float(np.subtract(head.linear.bias, offset))),
        margin=conformal_margin(errors, rows.person, COVERAGE),
        intercept=(1 - head.slope) * mean(rows.age),
        span=np.round(span).tolist(),
        scanners=head.scanners and replace(head.scanners, centre=torch.tensor(appearance.mean(0))),
    )
    figures = {"shift": -offset, "error_before": mean(rows.error.abs()), "error": mean(errors.abs())}
    return shifted, {"people": people, **figures, "margin": shifted.margin}


def _card(model: Model, age: Number, figures: dict[str, float]) -> bytes:
    earlier = path.read_text(encoding="utf-8") if (path := model.folder / CARD).exists() else ""
    return render_template("calibration.md", earlier=earlier, span=age.span, **figures).encode()
