"""What a study predicts: the targets as users name them, and the examples that a cohort has of each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from ...cohort import CONVERSION, Findings, column_named, first_few, missing_codes, parse_numbers
from ...errors import RefusalError
from ...store import digest
from .cohort import StudyCohort, plain
from .forecast import first_pairs, require_no_future

NUMBER, SUBJECT_LABEL, VISIT_LABEL = "number", "subject label", "visit label"
PROBLEMS_SHOWN = 5


class Target(NamedTuple):
    """A column to predict. Of two `classes` the last is the positive. A `reference` reads `diagnosis=NC`."""

    column: str
    kind: str
    classes: Sequence[str] = ()
    reference: str = ""

    def __str__(self) -> str:
        text = f"{self.column}={','.join(self.classes)}" if self.classes else self.column
        return (
            text + " by visit" * (self.kind == VISIT_LABEL) + f" in {self.reference}" * bool(self.reference)
        )


@dataclass(frozen=True)
class Task:
    """A target in one cohort.

    Attributes:
        examples: scans, or pairs for a subject's label. Each has `subject`, `person`, `first` (a row of the
            scans), the value `y`, and `counts`, which is False outside the reference. Pairs have `second` and
            `interval`.
        of_scan: each scan's value, or NaN.
        notes: who is left out, and why.
        forecast: the cohort's `forecast_digest` if the examples are read from its `forecast_images`.
    """

    target: Target
    name: str
    examples: pd.DataFrame
    of_scan: pd.Series
    notes: list[str]
    forecast: str = ""

    @property
    def is_age(self) -> bool:
        return self.target.column == "age" and not self.is_label

    @property
    def is_forecast(self) -> bool:
        return self.target.column == CONVERSION and self.target.kind == SUBJECT_LABEL

    @property
    def positive_share(self) -> float:
        """How common a label's last class is among the subjects, or for a visit's label among the visits."""
        by_subject = self.target.kind == SUBJECT_LABEL
        return float((self.examples.drop_duplicates("subject") if by_subject else self.examples).y.mean())

    @property
    def is_label(self) -> bool:
        return self.target.kind != NUMBER

    @cached_property
    def key(self) -> str:
        """A name for stored results, which changes with anything that they depend on."""
        content = [self.target.kind, self.examples.drop(columns="person").to_numpy().tolist()]
        return digest([*content, self.forecast] if self.forecast else content)[:12]


def parse_targets(
    targets: Sequence[str], visit_targets: Sequence[str], reference: str | None
) -> list[Target]:
    parsed = [
        _parsed(text, SUBJECT_LABEL) if "=" in text else Target(text.strip(), NUMBER) for text in targets
    ]
    parsed += [_parsed(text, VISIT_LABEL) for text in visit_targets]
    if not parsed:
        raise RefusalError("Name what to predict, as in --target age --target diagnosis=NC,AD.")
    if reference is None:
        return parsed
    ages = [each for each in parsed if each.kind == NUMBER and each.column.casefold() == "age"]
    if not ages or not all(part.strip() for part in reference.partition("=")):
        raise RefusalError("--reference goes with --target age, and reads like diagnosis=NC.")
    return [each._replace(reference=reference) if each in ages else each for each in parsed]


def _parsed(text: str, kind: str) -> Target:
    column, _, listed = text.partition("=")
    classes = [each.strip() for each in listed.split(",")]
    if len(classes) != 2 or not all(classes) or plain(pd.Series(classes)).nunique() != 2:
        raise RefusalError(
            f"The target {text!r} needs two classes, the positive last, as in diagnosis=NC,AD."
        )
    return Target(column.strip(), kind, classes)


def named(tasks: Sequence[Task]) -> list[Task]:
    """Drop repeated tasks. Those that share a column are named in full."""
    distinct: dict[tuple[str, str], Task] = {}
    for task in tasks:
        distinct.setdefault((task.target.column, task.key), task)
    uses = Counter(column for column, _ in distinct)
    return [replace(t, name=str(t.target)) if uses[t.target.column] > 1 else t for t in distinct.values()]


def task_of(target: Target, cohort: StudyCohort) -> Task:
    target = target._replace(column=column_named(cohort.scans, target.column))
    if target.column == CONVERSION and target.kind != SUBJECT_LABEL:
        raise RefusalError(f"{CONVERSION} is a subject's label. Give --target {CONVERSION}=sMCI,pMCI.")
    scans, notes, forecast = cohort.scans, [], ""
    if target.kind == NUMBER:
        values = _numbers(target.column, cohort)
    else:
        labels = cohort.labels(target.column)
        positions = {
            each: number for number, each in enumerate(_classes(target.column, target.classes, cohort))
        }
        if target.kind == SUBJECT_LABEL:
            labels, changing = _of_subjects(labels, target.column, scans.subject)
            notes += [f"{changing} subjects whose {target.column} changes are left out."] * bool(changing)
        values = labels.map(positions).astype(float)
    if target.kind == SUBJECT_LABEL:
        known = values.notna().to_numpy()
        examples = cohort.pairs[known[cohort.pairs["first"]] & known[cohort.pairs.second]]
        if target.column == CONVERSION:
            examples, forecast = _forecast_examples(examples, cohort), cohort.forecast_digest
    else:
        usable = values.notna() & (cohort.age.notna() | (target.kind == NUMBER))
        examples = pd.DataFrame({"first": scans.index[usable]})
    subject = scans.subject.to_numpy()[examples["first"]]
    examples = examples.assign(
        subject=subject, person=cohort.person[subject].to_numpy(), y=values.to_numpy()[examples["first"]]
    ).reset_index(drop=True)
    examples["counts"] = _in_reference(target.reference, cohort).to_numpy()[examples["first"]]
    if lacking := scans.subject[values.notna()].nunique() - examples.subject.nunique():
        need = (
            "no pair of visits, and so no Δz" if target.kind == SUBJECT_LABEL else "no age to be matched by"
        )
        notes.append(f"{lacking} labelled subjects are left out: they have {need}.")
    if examples.y[examples.counts].nunique() < 2:
        raise RefusalError(
            f"The target {target} has fewer than two different values. {' '.join(notes)}".strip()
        )
    return Task(target, target.column, examples, values, notes, forecast)


def _forecast_examples(labelled: pd.DataFrame, cohort: StudyCohort) -> pd.DataFrame:
    pairs = first_pairs(cohort.scans, labelled)
    has_own = pairs[["first", "second"]].isin(cohort.forecast_images.index.tolist())
    if (partly := has_own["first"] != has_own.second).any():
        raise RefusalError(
            f"The labels of {first_few(cohort.scans.subject[pairs.second[partly]])} are not those that their "
            "scans were preprocessed with. Run `lne preprocess` again with the same --labels."
        )
    every_scan = pd.concat([cohort.scans, cohort.repeats], ignore_index=True)
    require_no_future(cohort.scans.loc[pairs.second[~has_own.second]], every_scan, cohort.recipe)
    return pairs


def _numbers(column: str, cohort: StudyCohort) -> pd.Series:
    cells, findings = cohort.scans[column], Findings()
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float)
    commas = cells[cells.str.contains(",")]
    if len(commas) and commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
        raise RefusalError(
            f"{column} has {commas.iloc[0]!r}, whose comma may mark decimals or thousands. "
            "Write it with a point, or with no separator."
        )
    rows = cohort.scans.subject + " " + cohort.scans.session
    values = parse_numbers(cells, column.casefold(), rows, findings)
    if findings.problems and values.isna().all():
        raise RefusalError(
            f"{column} holds text, such as {first_few(cells[cells != ''].unique(), 4)}. "
            f"Name two classes, as in --target {column}=A,B."
        )
    if findings.problems:
        raise RefusalError(
            f"The target {column} cannot be used: {first_few(findings.problems, PROBLEMS_SHOWN)}"
        )
    if (coded := missing_codes(values)).any():
        listed = first_few((rows + " has " + cells)[coded], PROBLEMS_SHOWN)
        raise RefusalError(
            f"The target {column} holds what look like codes for a missing value: {listed}. Empty those "
            "cells. If they are measurements, rescale the column."
        )
    return values


def _classes(column: str, classes: Sequence[str], cohort: StudyCohort) -> list[str]:
    """Return the classes as `Cohort.labels` spells them."""
    labels, spelled = cohort.labels(column), plain(pd.Series(classes)).tolist()
    for given, each in zip(classes, spelled, strict=True):
        if not (labels == each).any():
            found = cohort.spelled(column).dropna().unique()
            raise RefusalError(
                f"No scan has the {column} {given!r}. There are: {first_few(found, 12) or 'none'}."
            )
    return spelled


def _of_subjects(labels: pd.Series, column: str, subjects: pd.Series) -> tuple[pd.Series, int]:
    """Give each scan its subject's one label, and count the subjects that have several."""
    changes = labels.groupby(subjects).transform("nunique") > 1
    # A scan after conversion is unlabelled on purpose: it would give the answer away.
    filled = labels if column == CONVERSION else labels.groupby(subjects).transform("first")
    return filled.mask(changes), subjects[changes].nunique()


def _in_reference(reference: str, cohort: StudyCohort) -> pd.Series:
    if not reference:
        return pd.Series(True, cohort.scans.index)
    column, _, listed = (part.strip() for part in reference.partition("="))
    labels, subjects = cohort.labels(column), cohort.scans.subject
    inside = labels.isin(_classes(column, listed.split(","), cohort))
    return inside.groupby(subjects).transform("any") & (inside | labels.isna()).groupby(subjects).transform(
        "all"
    )
