"""A cohort in a few sentences, for a person to check against what they know of it."""

import pandas as pd

from .findings import first_few
from .labels.conversion import CONVERSION
from .pairs import left_out_phrase, pairs_of
from .parse.values import non_missing
from .scanners import SCANNER_COLUMNS


def _spread(values: pd.Series, digits: int) -> str:
    low, median, high = (f"{value:.{digits}f}" for value in values.quantile([0, 0.5, 1]))
    return f"{low} to {high} years, median {median}"


def summary(cohort: pd.DataFrame) -> list[str]:
    pairs = pairs_of(cohort)
    used = pairs[pairs.left_out == ""]
    lines = [
        f"{len(cohort)} scans of {cohort.subject.nunique()} subjects form {len(used)} pairs for training."
    ]
    if len(used) < len(pairs):
        lines.append(f"Left out of training: {left_out_phrase(pairs)}.")
    if len(used):
        lines.append(f"Intervals: {_spread(used.interval, 2)}.")
        if not (cohort.filter(SCANNER_COLUMNS) != "").any(axis=None):
            lines.append("Nothing names the scanner or field strength, so a change of them cannot be seen.")
    if "age" in cohort and cohort.age.notna().any():
        lacking = f" {cohort.age.isna().sum()} scans have none." if cohort.age.isna().any() else ""
        lines.append(f"Ages: {_spread(cohort.age, 1)}.{lacking}")
    for name in cohort.filter(["diagnosis", CONVERSION]):
        groups = cohort.subject.groupby(non_missing(cohort[name])).nunique()
        if len(groups):
            lines.append(
                f"Subjects by {name}: {first_few((f'{g} {count}' for g, count in groups.items()), 12)}."
            )
    return lines
