"""Which two scans of a subject form a pair, and which pairs training leaves out."""

import json

import numpy as np
import pandas as pd

from ...bundles import PACKAGED
from .labels.conversion import CONVERSION
from .parse.values import non_missing
from .scanners import SCANNER_COLUMNS, scanner_changed
from .time.timing import DAYS_PER_YEAR

REPEAT_OF = "repeat_of"
"""The column that holds, for a repeat scan, the session of its visit."""
ALIGNMENT = "_alignment"
"""A column that volumes have the same value in if they were aligned together."""
FORECAST_IMAGE = "forecast_image"
"""The column with a scan's volume as it is when aligned with only the other scan of its `forecast_pairs`."""
PAIRING_COLUMNS = ["subject", "session", "years", REPEAT_OF, ALIGNMENT, *SCANNER_COLUMNS]
MIN_INTERVAL_DAYS: float = json.loads((PACKAGED / "configs/train.json").read_bytes())["min_interval_days"]
SHORT, SCANNER_CHANGE, APART = "short interval", "scanner change", "preprocessed apart"


def _as_text(scans: pd.DataFrame) -> pd.DataFrame:
    return scans.reindex(columns=PAIRING_COLUMNS).drop(columns="years").astype(object).fillna("").astype(str)


def is_repeat(scans: pd.DataFrame) -> pd.Series:
    """Tell which rows are a visit's second or later scan."""
    text = _as_text(scans)
    visit = text[REPEAT_OF].where(text[REPEAT_OF] != "", text.session)
    return (visit != "") & text.assign(visit=visit).duplicated(["subject", "visit"])


def pairs_of(
    scans: pd.DataFrame, min_interval_days: float = MIN_INTERVAL_DAYS, across_scanners: bool = False
) -> pd.DataFrame:
    """Return every pair of a subject's visits with time between them. A visit's first row stands for it.

    Returns:
        `first` and `second` as positions in `scans`, `interval` in years, and `left_out`: empty, `SHORT`,
        `SCANNER_CHANGE` or `APART`. Subjects keep their order, and their pairs are in order of time.
    """
    scans = scans.reindex(columns=PAIRING_COLUMNS).reset_index(drop=True)
    text = _as_text(scans)
    visits = pd.DataFrame({"person": pd.factorize(scans.subject)[0], "years": scans.years.astype(float)})
    visits = visits[~is_repeat(scans)].dropna().sort_values(["person", "years"], kind="stable")

    later = visits.groupby("person").cumcount(ascending=False).to_numpy()
    early = np.repeat(np.arange(len(visits)), later)
    late = early + 1 + np.arange(len(early)) - np.repeat(later.cumsum() - later, later)
    first, second = visits.index.to_numpy()[early], visits.index.to_numpy()[late]
    interval = visits.years.to_numpy()[late] - visits.years.to_numpy()[early]

    alignment = pd.factorize(text[ALIGNMENT])[0]
    faults = {
        SHORT: (interval * DAYS_PER_YEAR).round(2) < min_interval_days,
        SCANNER_CHANGE: scanner_changed(text, first, second) & (not across_scanners),
        APART: alignment[first] != alignment[second],
    }
    left_out = pd.Categorical.from_codes(np.select([*faults.values()], [1, 2, 3], 0), ["", *faults])
    pairs = pd.DataFrame({"first": first, "second": second, "interval": interval, "left_out": left_out})
    return pairs[interval > 0].reset_index(drop=True)


def forecast_pairs(scans: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs whose scans both have a `conversion` label, each subject's earliest first.

    A forecast is made from a subject's first usable pair. How many visits follow, and for how long, would
    give the outcome away.
    """
    labels = scans.reindex(columns=[CONVERSION]).reset_index(drop=True)[CONVERSION]
    labelled = non_missing(labels.astype(object).fillna("").astype(str)).index
    pairs = pairs_of(scans).query("left_out == ''").drop(columns="left_out")
    pairs = pairs[pairs["first"].isin(labelled) & pairs.second.isin(labelled)]
    return pairs.sort_values(["second", "first"], ignore_index=True)


def left_out_phrase(pairs: pd.DataFrame, min_interval_days: float = MIN_INTERVAL_DAYS) -> str:
    short, changed, apart = ((pairs.left_out == fault).sum() for fault in (SHORT, SCANNER_CHANGE, APART))
    phrase = (
        f"{short} pairs under {min_interval_days:g} days apart, and "
        f"{changed} across a change of scanner or field strength"
    )
    return f"{phrase}, and {apart} whose visits were preprocessed apart" if apart else phrase
