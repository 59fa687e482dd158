"""What a forecast of conversion may use: a subject's first pair of visits, and nothing that came after it."""

import json
from pathlib import Path

import pandas as pd

from ...cohort import ALIGNMENT, FORECAST_IMAGE, REPEAT_OF, first_few, forecast_pairs, stem
from ...dataset import aligns_visits
from ...errors import RefusalError
from .cohort import StudyCohort


def forecast_examples(labelled: pd.DataFrame, cohort: StudyCohort) -> pd.DataFrame:
    """Return each subject's earliest of the `labelled` pairs. Volumes that saw their future are refused."""
    pairs = forecast_pairs(cohort.scans)[["first", "second"]].merge(labelled)
    pairs = pairs[~cohort.scans.subject[pairs["first"]].duplicated().to_numpy()].reset_index(drop=True)
    has_volume = pairs[["first", "second"]].isin(cohort.forecast_images.index.tolist())
    if (partly := has_volume["first"] != has_volume.second).any():
        raise RefusalError(
            f"The labels of {first_few(cohort.scans.subject[pairs.second[partly]])} are not those that their "
            "scans were preprocessed with. Run `lne preprocess` again with the same --labels."
        )
    if aligns_visits(cohort.recipe):
        _require_no_future(cohort.scans.loc[pairs.second[~has_volume.second]], cohort)
    return pairs


def _visits_aligned_with(image: str) -> int:
    """Return how many scans were aligned to make a volume, or 0 if it has no sidecar that says so."""
    sidecar = Path(stem(image) + ".json")
    try:
        return int(json.loads(sidecar.read_bytes())["VisitsAlignedTogether"]) if sidecar.exists() else 0
    except (ValueError, KeyError, TypeError) as error:
        raise RefusalError(f"{sidecar} is damaged. Run `lne preprocess` again.") from error


def _require_no_future(ends: pd.DataFrame, cohort: StudyCohort) -> None:
    """Refuse pairs whose later scans, the `ends`, were aligned with a still later or an unlisted visit."""
    every_scan = pd.concat([cohort.scans, cohort.repeats], ignore_index=True)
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
            f"aligned with later visits: {first_few(leaking)}. Run `lne preprocess` again with the same "
            f"--labels: it adds a {FORECAST_IMAGE} of each subject's first two visits, and keeps the rest."
        )
