"""Which two scans of a subject form a pair, and which pairs training leaves out."""

import json

import numpy as np
import pandas as pd

from ..bundle import PACKAGED
from .cells import present
from .timing import DAYS_PER_YEAR

REPEAT_OF = "repeat_of"
"""The column that holds, for a repeat scan, the session of its visit."""
PAIRING_COLUMNS = ["subject", "session", "years", REPEAT_OF, "scanner", "field_strength"]
MIN_INTERVAL_DAYS: float = json.loads((PACKAGED / "configs/train.json").read_bytes())["min_interval_days"]
SHORT, SCANNER_CHANGE = "short interval", "scanner change"
_GAUSS_PER_TESLA = 10_000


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
        `first` and `second` as positions in `scans`, `interval` in years, and `left_out`: empty, `SHORT`
        or `SCANNER_CHANGE`. Subjects keep their order, and their pairs are in order of time.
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

    changed = np.zeros(len(interval), bool)
    for codes in () if across_scanners else (_scanners(text.scanner), _field_strengths(text.field_strength)):
        changed |= (codes[first] != codes[second]) & (codes[first] >= 0) & (codes[second] >= 0)
    short = (interval * DAYS_PER_YEAR).round(2) < min_interval_days
    left_out = pd.Categorical.from_codes(np.select([short, changed], [1, 2], 0), ["", SHORT, SCANNER_CHANGE])
    pairs = pd.DataFrame({"first": first, "second": second, "interval": interval, "left_out": left_out})
    return pairs[interval > 0].reset_index(drop=True)


def _scanners(names: pd.Series) -> np.ndarray:
    """Number the scanners; -1 is an unknown one."""
    return pd.factorize(
        present(names).str.casefold().str.replace(r"\s", "", regex=True).reindex(names.index)
    )[0]


def _field_strengths(cells: pd.Series) -> np.ndarray:
    """Number the field strengths. `3T`, `3.0 Tesla MRI`, Siemens' 2.89 and GE's 30000 are one."""
    tesla = cells.str.replace(",", ".").str.extract(r"(\d+\.?\d*)")[0].astype(float)
    return pd.factorize((2 * tesla.mask(tesla > 100, tesla / _GAUSS_PER_TESLA)).round())[0]


def left_out_phrase(pairs: pd.DataFrame, min_interval_days: float = MIN_INTERVAL_DAYS) -> str:
    return (
        f"{(pairs.left_out == SHORT).sum()} pairs under {min_interval_days:g} days apart, and "
        f"{(pairs.left_out == SCANNER_CHANGE).sum()} across a change of scanner or field strength"
    )
