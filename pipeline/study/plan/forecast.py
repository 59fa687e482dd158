"""What a forecast of conversion may use: a subject's first pair of visits, and nothing that came after it."""

import json
from pathlib import Path

import pandas as pd

from ...cohort import ALIGNMENT, FORECAST_IMAGE, REPEAT_OF, first_few, forecast_pairs, stem
from ...dataset import aligns_visits
from ...errors import RefusalError


def first_pairs(scans: pd.DataFrame, usable: pd.DataFrame) -> pd.DataFrame:
    """Return each subject's earliest labelled pair among the `usable` pairs of these scans."""
    pairs = forecast_pairs(scans)[["first", "second"]].merge(usable)
    return pairs[~scans.subject[pairs["first"]].duplicated().to_numpy()].reset_index(drop=True)


def _visits_aligned_with(image: str) -> int:
    """Return how many scans were aligned to make a volume, or 0 if it has no sidecar that says so."""
    sidecar = Path(stem(image) + ".json")
    try:
        return int(json.loads(sidecar.read_bytes())["VisitsAlignedTogether"]) if sidecar.exists() else 0
    except (ValueError, KeyError, TypeError) as error:
        raise RefusalError(f"{sidecar} is damaged. Run `lne preprocess` again.") from error


def require_no_future(ends: pd.DataFrame, every_scan: pd.DataFrame, recipe: str) -> None:
    """Refuse pairs that have no volumes of their own, and were aligned with a later or an unlisted visit.

    Args:
        ends: the later scan of each such pair.
        every_scan: the canonical table, repeat scans too.
    """
    if not aligns_visits(recipe):
        return
    repeat_of = every_scan.reindex(columns=[REPEAT_OF], fill_value="")[REPEAT_OF]
    visit = repeat_of.where(repeat_of != "", every_scan.session)
    years = every_scan.years.groupby([every_scan.subject, visit]).transform("min")
    together = years.groupby([every_scan.subject, every_scan[ALIGNMENT]])
    counts = pd.DataFrame({"so_far": together.rank(method="max"), "listed": together.transform("size")})
    counts = counts.set_axis(every_scan.image).loc[ends.image]
    aligned = counts.listed.clip(lower=counts.index.map(_visits_aligned_with))
    if (leaking := ends.subject[(aligned > counts.so_far).to_numpy()]).size:
        raise RefusalError(
            f"A forecast may use nothing from its future, and the volumes of {len(leaking)} subjects were "
            f"aligned with later visits: {first_few(leaking)}. Run `lne preprocess` again with the same --labels: "
            f"it adds a {FORECAST_IMAGE} of each subject's first two visits, and keeps the rest."
        )
