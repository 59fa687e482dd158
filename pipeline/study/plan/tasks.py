"""A target in one cohort. All that differs between the kinds of target is here, in a class for each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from ...cohort import CONVERSION, column_named
from ...errors import RefusalError
from ...stats import age_matched, auc_test, classification_scores, regression_scores, rmse_test
from ...store import digest
from .cohort import StudyCohort
from .forecast import forecast_examples
from .targets import NUMBER, SUBJECT_LABEL, VISIT_LABEL, Target, in_reference, match_classes, read_numbers


@dataclass(frozen=True)
class Task:
    """A number to predict at each scan. The other kinds of target override what differs.

    Attributes:
        examples: scans or pairs. Each has `subject`, `person`, `first` (a row of the scans), the value `y`,
            and `counts`, which is False outside the reference. Pairs also have `second` and `interval`.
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

    is_label = False
    """Whether heads give the logit of a class, and not a value."""
    is_per_subject = False
    """Whether a subject gets one prediction, and not one at each scan."""
    is_forecast = False
    metrics = ("r2", "rmse", "mae")
    headline_metric, tested_metric = "r2", "rmse"
    scores, test = staticmethod(regression_scores), staticmethod(rmse_test)
    source = "each scan's z"
    """For the methods paragraph: what it is predicted from. `{rows}` is the number of scored rows."""
    matching = ""
    """For the report: what the scored rows have in common."""
    lacking = ""
    """Why a subject who has a value may have no example."""

    @staticmethod
    def read_values(target: Target, cohort: StudyCohort) -> tuple[pd.Series, list[str]]:
        """Return each scan's value or NaN, and notes on whom that leaves out."""
        return read_numbers(target.column, cohort), []

    @staticmethod
    def choose_examples(has_value: pd.Series, cohort: StudyCohort) -> pd.DataFrame:
        """Return the scans or pairs to learn from, given which scans have a value."""
        return pd.DataFrame({"first": cohort.scans.index[has_value]})

    @property
    def is_age(self) -> bool:
        """Whether its head gives `brain_age`."""
        return self.target.column == "age" and not self.is_label

    @property
    def positive_share(self) -> float:
        """How common a label's last class is among the subjects, or for a visit's label among the visits."""
        rows = self.examples.drop_duplicates("subject") if self.is_per_subject else self.examples
        return float(rows.y.mean())

    @cached_property
    def key(self) -> str:
        """A name for stored results, which changes with anything that they depend on."""
        content = [self.target.kind, self.examples.drop(columns="person").to_numpy().tolist()]
        return digest([*content, self.forecast] if self.forecast else content)[:12]

    def scored(self, tested: pd.DataFrame, cohort: StudyCohort, seed: int) -> pd.Series:
        """Tell which of the `tested` examples, each with its `fold`, count towards the scores."""
        return tested.counts

    def pooled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Turn examples that each have a `predicted` into the rows that are reported."""
        return rows

    def of_pairs(self, pairs: pd.DataFrame) -> pd.Series:
        """Return each pair's value, or NaN."""
        return self.of_scan[pairs["first"]].set_axis(pairs.index)

    def scan_examples(self, cohort: StudyCohort) -> pd.DataFrame:
        """Return the examples for the final model's head that reads a single scan."""
        return self.examples


class LabelTask(Task):
    """Two classes, as 0 and 1."""

    is_label = True
    metrics = ("bacc", "auc", "f1")
    headline_metric, tested_metric = "auc", "auc"
    scores, test = staticmethod(classification_scores), staticmethod(auc_test)


class VisitLabelTask(LabelTask):
    """A label that may change from visit to visit. It is scored on visits that are matched for age."""

    source = "each visit's z, and scored on {rows} visits matched for age within each fold"
    matching = " at a like age"
    lacking = "no age to be matched by"

    @staticmethod
    def read_values(target: Target, cohort: StudyCohort) -> tuple[pd.Series, list[str]]:
        """Return each scan's own class."""
        return _class_numbers(cohort.labels(target.column), target, cohort), []

    @staticmethod
    def choose_examples(has_value: pd.Series, cohort: StudyCohort) -> pd.DataFrame:
        """Return the labelled scans that have an age."""
        return Task.choose_examples(has_value & cohort.age.notna(), cohort)

    def scored(self, tested: pd.DataFrame, cohort: StudyCohort, seed: int) -> pd.Series:
        """Keep as many visits of one class as of the other at each age."""
        return age_matched(tested.y, cohort.age[tested["first"]].set_axis(tested.index), tested.fold, seed)


class SubjectLabelTask(LabelTask):
    """A subject's one label, predicted from each of their pairs of visits."""

    is_per_subject = True
    source = "each pair's z1 and Δz, and the logits of a subject's pairs were averaged"
    lacking = "no pair of visits, and so no Δz"

    @staticmethod
    def read_values(target: Target, cohort: StudyCohort) -> tuple[pd.Series, list[str]]:
        """Give each scan its subject's class. Subjects who have several get none."""
        labels, subjects = cohort.labels(target.column), cohort.scans.subject
        changes = labels.groupby(subjects).transform("nunique") > 1
        # A scan after conversion is unlabelled on purpose: it would give the answer away.
        if target.column != CONVERSION:
            labels = labels.groupby(subjects).transform("first")
        note = f"{subjects[changes].nunique()} subjects whose {target.column} changes are left out."
        return _class_numbers(labels.mask(changes), target, cohort), [note] if changes.any() else []

    @staticmethod
    def choose_examples(has_value: pd.Series, cohort: StudyCohort) -> pd.DataFrame:
        """Return the pairs whose scans are both labelled."""
        labelled = has_value.to_numpy()
        return cohort.pairs[labelled[cohort.pairs["first"]] & labelled[cohort.pairs.second]]

    def pooled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each subject, with the mean logit of their pairs."""
        mean = rows.groupby("subject").predicted.transform("mean")
        return rows.assign(predicted=mean).drop_duplicates("subject")

    def of_pairs(self, pairs: pd.DataFrame) -> pd.Series:
        """Return each pair's class, or NaN unless both of its scans are labelled."""
        return super().of_pairs(pairs).where(self.of_scan[pairs.second].notna().to_numpy())

    def scan_examples(self, cohort: StudyCohort) -> pd.DataFrame:
        """Return every labelled scan, also of subjects who have no pair."""
        scans = cohort.scans[["subject"]].assign(y=self.of_scan, first=cohort.scans.index, counts=True)
        return scans.assign(person=scans.subject.map(cohort.person)).dropna()


class ForecastTask(SubjectLabelTask):
    """Whether a subject will convert, from their first labelled pair and nothing that came after it."""

    is_forecast = True
    source = "z1 and Δz of each subject's first pair of visits during MCI, aligned with no later scan"

    @staticmethod
    def choose_examples(has_value: pd.Series, cohort: StudyCohort) -> pd.DataFrame:
        """Return each subject's first labelled pair."""
        return forecast_examples(SubjectLabelTask.choose_examples(has_value, cohort), cohort)

    def scan_examples(self, cohort: StudyCohort) -> pd.DataFrame:
        """Return each pair's later scan. The earlier was aligned with it, and so with its own future."""
        return super().scan_examples(cohort).loc[self.examples.second]


KINDS: dict[str, type[Task]] = {NUMBER: Task, VISIT_LABEL: VisitLabelTask, SUBJECT_LABEL: SubjectLabelTask}


def task_of(target: Target, cohort: StudyCohort) -> Task:
    """Return the examples that a cohort has of a target, as the `Task` of its kind."""
    target = target._replace(column=column_named(cohort.scans, target.column))
    if target.column == CONVERSION and target.kind != SUBJECT_LABEL:
        raise RefusalError(f"{CONVERSION} is a subject's label. Give --target {CONVERSION}=sMCI,pMCI.")
    kind = ForecastTask if target.column == CONVERSION else KINDS[target.kind]
    values, notes = kind.read_values(target, cohort)
    examples = kind.choose_examples(values.notna(), cohort).reset_index(drop=True)
    first = examples["first"]
    subject = cohort.scans.subject.to_numpy()[first]
    examples = examples.assign(
        subject=subject,
        person=cohort.person[subject].to_numpy(),
        y=values.to_numpy()[first],
        counts=in_reference(target.reference, cohort).to_numpy()[first],
    )
    if left_out := cohort.scans.subject[values.notna()].nunique() - examples.subject.nunique():
        notes.append(f"{left_out} labelled subjects are left out: they have {kind.lacking}.")
    if examples.y[examples.counts].nunique() < 2:
        raise RefusalError(" ".join([f"The target {target} has fewer than two different values.", *notes]))
    forecast = cohort.forecast_digest if kind.is_forecast else ""
    return kind(target, target.column, examples, values, notes, forecast)


def distinct_tasks(tasks: Sequence[Task]) -> list[Task]:
    """Drop repeated tasks. Those that share a column are named in full."""
    distinct: dict[tuple[str, str], Task] = {}
    for task in tasks:
        distinct.setdefault((task.target.column, task.key), task)
    uses = Counter(column for column, _ in distinct)
    return [replace(t, name=str(t.target)) if uses[t.target.column] > 1 else t for t in distinct.values()]


def _class_numbers(labels: pd.Series, target: Target, cohort: StudyCohort) -> pd.Series:
    negative, positive = match_classes(target.column, target.classes, cohort)
    return labels.map({negative: 0, positive: 1}).astype(float)
