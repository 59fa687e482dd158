"""`subjects.csv` and `scans.csv`: each person's measures by models that never saw them, with their labels."""

import numpy as np
import pandas as pd

from ...cohort import DIGEST_COLUMNS, FORECAST_IMAGE, REPEAT_OF, TIME_CAUTION, non_missing
from ...dataset import modality_of
from ...model import sound_changes, sound_pairs
from ..plan.design import Design
from ..plan.sites import Sites
from ..plan.targets import in_reference
from ..run.age import fit_age
from .paces import ONLY_TRAINS, Paces

MIN_AGES = 5
"""Subjects of different ages, for a brain age."""
CHANGES = ("brain_change", "ventricle_change")
NOT_LABELS = [
    "subject",
    "session",
    "image",
    "mask",
    "transform",
    "years",
    "age",
    FORECAST_IMAGE,
    REPEAT_OF,
    TIME_CAUTION,
    *DIGEST_COLUMNS,
]


def brain_ages(design: Design, method: str) -> pd.DataFrame:
    """Return each scan's `brain_age` and `age_gap` as `lne predict` defines them, or NaN.

    Neither the encoder nor the linear head saw the subject. One line, through all folds, gives the gap.
    """
    cohort = design.cohort
    reference = in_reference(design.age.target.reference if design.age else "", cohort)
    person, fold_of = (cohort.scans.subject.map(each) for each in (cohort.person, design.measured_in))
    known = pd.DataFrame({"y": cohort.age, "person": person, "unit": person})[reference].dropna()
    brain_age = pd.Series(np.nan, cohort.scans.index)
    for fold in design.folds:
        fitted = known[fold_of[known.index] != fold]
        if fitted.groupby("person").y.first().nunique() >= MIN_AGES:
            z = np.array(design.place(fold, method).z(), float)
            z -= Sites.of(cohort, design.split, fold).shifts(z)
            head = fit_age(z[fitted.index], fitted, design.model(fold, method))
            brain_age[fold_of == fold] = head(z[fold_of == fold])
    rows, expected = known.assign(predicted=brain_age).dropna(), np.full(len(brain_age), np.nan)
    if rows.groupby("person").y.first().nunique() >= MIN_AGES:
        weights = rows.groupby("person").y.transform("size") ** -0.5
        expected = np.polyval(np.polyfit(rows.y, rows.predicted, 1, w=weights), cohort.age)
    return pd.DataFrame({"brain_age": brain_age, "age_gap": brain_age - expected})


def _since_first_visit(paces: Paces, position: np.ndarray) -> pd.DataFrame:
    """Return each scan's `years_aged` and change `_so_far`, since the subject's first usable visit."""
    scans = paces.design.cohort.scans
    pairs = sound_pairs(scans, paces.pairs)
    pairs = pairs[pairs["first"] == pairs.groupby("subject")["first"].transform("first")]
    since = pd.DataFrame({"years_aged": position[pairs.second] - position[pairs["first"]]}, pairs.second)
    if len(measured := sound_changes(scans, pairs, paces.design.cohort.change).set_index("second")):
        since = since.join(measured[list(CHANGES)].mul(measured.interval, axis=0).add_suffix("_so_far"))
    start = pd.DataFrame(0.0, pairs["first"].unique(), since.columns)
    table = pd.concat([start, since]).reindex(scans.index)
    # A first visit is at 0 only beside a later one that has a value.
    return table.where(table.groupby(scans.subject).transform("count") > 1)


def _with_labels(table: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """Join the user's columns. One that has the name of a measure gains the prefix `source_`."""
    return table.join(labels.rename(columns=lambda name: f"source_{name}" if name in table else name))


def _reasons(table: pd.DataFrame, is_fa: bool) -> pd.Series:
    """Say why a row's measures are empty. `reason` holds that of its pace."""
    no_gap = np.where(table.age.isna(), "the true age is not given", "too few subjects have an age")
    no_gap = np.where(table.reason == ONLY_TRAINS, ONLY_TRAINS, no_gap)
    no_change = "FA maps give no volumes" if is_fa else "change.csv has no usable pair"
    parts = [
        ("no pace: " + table.reason).where(table.pace.isna(), ""),
        ("no age gap: " + pd.Series(no_gap, table.index)).where(table.age_gap.isna(), ""),
        np.where(table.brain_change.isna(), f"no measured change: {no_change}", ""),
    ]
    return pd.Series(["; ".join(filter(None, each)) for each in zip(*parts, strict=True)], table.index)


def subject_tables(paces: Paces, method: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows of `subjects.csv` and of `scans.csv`, by one method.

    A subject's age, age gap and labels are those of the first visit that has one.
    """
    design = paces.design
    scans, own = design.cohort.scans, paces.of(method)
    labels = scans.drop(columns=NOT_LABELS, errors="ignore").filter(regex="^(?!_|device_)")
    labels = labels.apply(lambda cells: non_missing(cells.fillna("").astype(str))).reindex(scans.index)
    by_scan = scans[["subject", "session", "years"]].assign(age=design.cohort.age)
    by_scan = by_scan.join(brain_ages(design, method)).join(_since_first_visit(paces, paces.position(method)))

    first = by_scan.groupby("subject")[["age_gap", "age"]].first()
    pace = own.filter(like="pace")
    changes = paces.changes.reindex(columns=list(dict.fromkeys([CHANGES[0], *paces.changes])))
    parts = [pace, first.age_gap, changes, own.follow_up, first.age, own.reason]
    subjects = design.split.to_frame("fold").join(parts)
    by_scan = by_scan.join(subjects.filter(["fold", *pace, *CHANGES, "reason"]), on="subject")
    is_fa = modality_of(design.cohort.recipe).is_fa
    subjects, by_scan = (table.assign(reason=_reasons(table, is_fa)) for table in (subjects, by_scan))
    subjects = _with_labels(subjects, labels.groupby(scans.subject).first())
    return subjects.rename_axis("subject").reset_index(), _with_labels(by_scan, labels)
