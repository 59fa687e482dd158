"""The pace of ageing. Every table, page and test that has a pace gets it here."""

import numpy as np
import pandas as pd
from scipy import stats

from ..cohort import (
    APART,
    PROTOCOL_CHANGE,
    SCANNER_CHANGE,
    SHORT,
    TIME_CAUTION,
    UNKNOWN_TIME,
    UNLIKE,
    WHOLE_YEARS,
)
from .heads import Number
from .slopes import slopes

SIGNIFICANCE = 0.05
NO_AXIS = "the model has no ageing axis"
ONE_VISIT = "there is only one usable visit"
TOO_YOUNG = "younger than those whom the model knows"
REASONS = {
    SHORT: "the visits are too close in time",
    SCANNER_CHANGE: "the scanner changed between the visits",
    PROTOCOL_CHANGE: "the sequence, its settings or the use of a contrast agent changed between the visits",
    UNLIKE: "the visits differ by more than ageing and an ordinary rescan (qc.csv says how)",
    APART: "the visits were preprocessed apart (list their raw scans in one source)",
    WHOLE_YEARS: "ages in whole years do not give the interval (add dates or days)",
    UNKNOWN_TIME: "the time between the visits is unknown",
}


def faults_of(scans: pd.DataFrame, pairs: pd.DataFrame) -> pd.Series:
    """Return for each pair why its change per year means nothing, as a key of `REASONS`, or else ''."""
    timing = _timing(scans).to_numpy()[pairs["first"]]
    left_out = pairs.reindex(columns=["left_out"], fill_value="").left_out.astype(str)
    return left_out.where(left_out != "", timing)


def sound_pairs(scans: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs that have no fault, with their `subject`."""
    return pairs.assign(subject=scans.subject.to_numpy()[pairs["first"]])[faults_of(scans, pairs) == ""]


def _timing(scans: pd.DataFrame) -> pd.Series:
    return scans.reindex(columns=[TIME_CAUTION], fill_value="")[TIME_CAUTION]


def paces(
    scans: pd.DataFrame,
    pairs: pd.DataFrame,
    position: np.ndarray,
    year: float | None,
    noise: np.ndarray | None = None,
) -> pd.DataFrame:
    """Return a row for each `subject`: `follow_up`, and `pace` with its interval or the `reason` for none.

    The pace is the least-squares slope of `position` on time, over the pairs without a fault.

    Args:
        scans: the canonical table.
        pairs: `pairs_of` it, by the model's rules.
        position: each scan's z0.
        year: how far z0 moves in a typical year, or None for a model without an ageing axis.
        noise: each scan's standard error in z0. Without it the interval is empty.
    """
    pairs = pairs.assign(subject=scans.subject.to_numpy()[pairs["first"]], fault=faults_of(scans, pairs))
    sound = pairs[(pairs.fault == "") & (year is not None)]
    moved = (position[sound.second].astype(np.float64) - position[sound["first"]]) / (year or 1)
    noise = np.full(len(scans), np.nan) if noise is None else noise / (year or 1)
    table = slopes("pace", sound, moved, noise)
    table.insert(0, "follow_up", sound.groupby("subject").interval.max().round(6))
    table = table.reindex(pd.Index(scans.subject.unique(), name="subject"))

    # Visits with no known time between them form no pair, so their scans say why.
    faults = pd.concat([pairs[["subject", "fault"]], scans[["subject"]].assign(fault=_timing(scans))])
    reasons = faults.drop_duplicates().set_index("subject").fault.map(REASONS).dropna().astype(str)
    reason = reasons.groupby("subject").agg(", and ".join).reindex(table.index).fillna(ONE_VISIT)
    table["reason"] = NO_AXIS if year is None else reason.where(table.pace.isna(), "")
    return table.reset_index()


def without_children(table: pd.DataFrame, scans: pd.DataFrame, z: np.ndarray, head: Number) -> pd.DataFrame:
    """Empty the `paces` of those who are, or may be, too young for a model with this `head` for age.

    A growing brain does not move along an adult's axis.
    """
    ages, table = scans.reindex(columns=["age"]).age, table.copy()
    has_no_age = ages.isna().groupby(scans.subject).transform("all")
    for reason, applies in {
        TOO_YOUNG: head.is_unknown_child(ages),
        f"perhaps {TOO_YOUNG}: give the age": head.may_be_younger(ages, z) & has_no_age,
    }.items():
        withheld = table.subject.isin(scans.subject[applies]) & table.pace.notna()
        table.loc[withheld, ["pace", "pace_low", "pace_high", "reason"]] = np.nan, np.nan, np.nan, reason
    return table


def typical_pace(own: pd.Series) -> float | None:
    """Return the mean of some subjects' paces, or None if it is not clearly above 0 and so is no unit."""
    own = own.dropna()
    if own.nunique() < 2 or not stats.ttest_1samp(own, 0, alternative="greater").pvalue < SIGNIFICANCE:
        return None
    return float(own.mean())
