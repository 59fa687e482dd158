"""A cohort in a sentence or two, for a person to check against what they know of it."""

import pandas as pd


def summary(cohort: pd.DataFrame) -> str:
    visits = cohort.groupby("subject").size()
    text = f"{len(cohort)} scans of {len(visits)} subjects form {(visits * (visits - 1) // 2).sum()} pairs."
    gaps = cohort.groupby("subject").years.diff().dropna()
    if len(gaps):
        text += f" Visits are {gaps.min():.2f} to {gaps.max():.2f} years apart."
    if "age" in cohort and cohort.age.notna().any():
        text += f" Ages run from {cohort.age.min():.1f} to {cohort.age.max():.1f}."
    return text
