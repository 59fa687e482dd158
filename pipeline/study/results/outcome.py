"""All that a study finds for one task: scores, comparisons, and the groups' paces."""

from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, logit

from ....models import neighbour_distances, revised_variance_ratio, silhouette_coefficient
from ...model import NO_AXIS, paces
from ...stats import (
    Difference,
    Score,
    fold_test,
    holm,
    pace_difference,
    pooled_alpha,
    pooled_p,
    score_over_folds,
)
from ..plan.design import Design
from ..plan.folder import CONTROLS, COVARIATES, FROZEN, VOXELS
from ..plan.scanner_names import SCANNER, scanner_names
from ..plan.tasks import Task
from .predictions import predictions_of, stored_as

NEIGHBOURS = 5
MIN_PER_SCANNER = 5
MIN_NEIGHBOURHOOD, MAX_NEIGHBOURHOOD = 5, 5000
NEIGHBOURHOOD_METRICS = {"sc": 1.0, "rvrc": np.inf}
"""Each with its highest possible value."""
RESULT_COLUMNS = ["method", "target", "encoder", "metric", *Score._fields]
ONE_VALUE = "the test subjects do not have two different values"
AXIS_DIFFERS = "an ageing axis, which changes what this measures"


class Outcome:
    """Tables for one task, from what the study's folder holds. A `reason` explains a row's empty cells.

    Attributes:
        predicted: `predictions_of` the task, by method and encoder.
        lead: the method that the others are tested against: lne, or else the final model's, or the first.
        encoders: the methods that have a frozen z, the lead first and the control `random` among them.
        years: for each of the `encoders`, `Design.year` in the folds where it has an ageing axis.
        rows, scored: the tested rows that every entry predicts, and those of them that are scored.
    """

    def __init__(self, task: Task, design: Design) -> None:
        self.task, self.design = task, design
        self.predicted = {(method, encoder): rows for method, encoder, rows in predictions_of(task, design)}
        methods = [method for method, _ in self.predicted if method not in CONTROLS]
        self.lead = next((each for each in ("lne", design.lead, *methods) if each in methods), None)
        frozen = [m for m, kind in self.predicted if kind == FROZEN and m not in (VOXELS, COVARIATES)]
        self.encoders = sorted(frozen, key=lambda method: method != self.lead)
        self.years: dict[str, dict[str, float]] = {}
        for method in self.encoders:
            years = {fold: design.year(fold, stored_as(method)) for fold in design.folds}
            self.years[method] = {fold: year for fold, year in years.items() if year is not None}
        self.rows = self.predicted[COVARIATES, FROZEN]
        self.scored = self.rows[self.rows.scored]
        self.can_be_scored = self.scored.y.nunique() > 1

    def z(self, method: str, fold: str) -> np.ndarray:
        """Return z (N, 1024) of the cohort's scans by one of the `encoders`."""
        return self.design.place(fold, stored_as(method)).z()

    def _scores(self, rows: pd.DataFrame) -> dict[str, Score]:
        if rows.y.nunique() < 2:
            return dict.fromkeys(self.task.metrics, Score(reason=ONE_VALUE))
        true, predicted = rows.y.to_numpy(float), rows.predicted.to_numpy(float)
        return self.task.scores(true, predicted, rows.person.to_numpy(), pooled_alpha(rows.fold.nunique()))

    def _score_rows(self, chosen: pd.Index) -> list[tuple]:
        """Return every entry's scores on the `chosen` rows, as rows of `RESULT_COLUMNS`."""
        return [
            (method, self.task.name, encoder, metric, *score)
            for (method, encoder), rows in self.predicted.items()
            for metric, score in self._scores(rows.loc[chosen]).items()
        ]

    @cached_property
    def results(self) -> pd.DataFrame:
        """The task's rows of `results.csv`: each method's scores, with their intervals."""
        rows = self._score_rows(self.scored.index) + [
            (method, self.task.name, FROZEN, metric, *self._neighbourhood_score(method, metric))
            for method in self.encoders
            for metric in NEIGHBOURHOOD_METRICS
        ]
        return pd.DataFrame(rows, columns=RESULT_COLUMNS)

    def value(self, method: str, encoder: str, metric: str) -> pd.Series:
        """Return one row of `results`."""
        return self.results.set_index(["method", "encoder", "metric"]).loc[method, encoder, metric]

    @cached_property
    def by_scanner(self) -> pd.DataFrame:
        """Each scanner's scores, or one row that says why it has none. `shown_as` is its name on the page."""
        cohort, table = self.design.cohort, []
        scanner = cohort.spelled_if_any(SCANNER)[self.scored["first"]].to_numpy()
        for name, shown_as in scanner_names(cohort).items():
            subset = self.scored[scanner == name]
            if (subjects := subset.person.nunique()) >= MIN_PER_SCANNER and subset.y.nunique() > 1:
                rows = self._score_rows(subset.index)
            else:
                reason = f"a score needs {MIN_PER_SCANNER} test subjects, with two different values"
                rows = [("", self.task.name, "", "", *Score(reason=reason))]
            table += [(name, subjects, *row, shown_as) for row in rows]
        return pd.DataFrame(table, columns=[SCANNER, "subjects", *RESULT_COLUMNS, "shown_as"])

    @cached_property
    def neighbourhoods(self) -> dict[str, pd.DataFrame]:
        """Each method's SC and RVRC in each fold, among the first scans of the fold's test subjects."""
        people, tables = self.rows[self.rows.counts].drop_duplicates("person"), {}
        folds = {
            str(fold): tested["first"][:MAX_NEIGHBOURHOOD]
            for fold, tested in people.groupby("fold")
            if len(tested) >= MIN_NEIGHBOURHOOD
        }
        for method in self.encoders:
            rows = []
            for fold, scans in folds.items():
                z = self.z(method, fold)[scans]
                distances = neighbour_distances(torch.tensor(z), min(NEIGHBOURS, (len(z) - 1) // 2))
                terms = silhouette_coefficient(*distances), revised_variance_ratio(*distances)
                rows.append([float(each.mean()) for each in terms])
            tables[method] = pd.DataFrame(rows, list(folds), list(NEIGHBOURHOOD_METRICS), float)
        return tables

    def _neighbourhood_score(self, method: str, metric: str) -> Score:
        values = self.neighbourhoods[method][metric]
        if values.empty:
            return Score(reason=f"no fold has {MIN_NEIGHBOURHOOD} test subjects")
        with_axis = values.index.isin(self.years[method]).sum()
        if 0 < with_axis < len(values):
            return Score(reason=f"only {with_axis} of {len(values)} folds have {AXIS_DIFFERS}")
        if not (np.isfinite(values) & (values > 0)).all():
            return Score(reason="several scans have the same z")
        return score_over_folds(values.to_numpy(), NEIGHBOURHOOD_METRICS[metric])

    def _neighbourhood_test(self, method: str, lead: str, metric: str) -> tuple[float, float, str]:
        """Return the difference from the lead, its p, and the reason if either is NaN."""
        score, lead_score = (self._neighbourhood_score(each, metric) for each in (method, lead))
        folds = [self.neighbourhoods[each][metric] for each in (method, lead)]
        if np.isnan(difference := score.value - lead_score.value):
            return np.nan, np.nan, score.reason if np.isnan(score.value) else f"{lead} has no value"
        if (folds[0].index[0] in self.years[method]) != (folds[0].index[0] in self.years[lead]):
            return np.nan, np.nan, f"only one of the two has {AXIS_DIFFERS}"
        p = fold_test(folds[0].to_numpy(), folds[1].to_numpy())
        return difference, p, "a test needs two folds with different scores" if np.isnan(p) else ""

    def rival_of(self, encoder: str) -> tuple[str, str]:
        """Return the lead's entry with this kind of encoder, or else its only one."""
        entries = [key for key in self.predicted if key[0] == self.lead]
        return next((key for key in entries if key[1] == encoder), entries[0])

    def _permutation_test(self, entry: tuple[str, str]) -> tuple:
        """Return the row of `comparisons` that tests a method's predictions against the lead's."""
        rival, metric, scored = self.rival_of(entry[1]), self.task.tested_metric, self.scored
        a, b = (self.predicted[key].predicted[scored.index].to_numpy(float) for key in (entry, rival))
        difference = self.value(*entry, metric).value - self.value(*rival, metric).value
        p = self.task.test(scored.y.to_numpy(), a, b, scored.person.to_numpy())
        return *entry, *rival, metric, "permutation", difference, pooled_p(scored.fold.nunique(), p), ""

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Each entry less the lead's. `p_holm` is corrected over this task's tests of that metric."""
        rows = []
        if self.lead and self.can_be_scored:
            rows += [self._permutation_test(entry) for entry in self.predicted if entry[0] != self.lead]
        if self.lead in self.encoders:
            lead, *others = self.encoders
            for method, metric in product(others, NEIGHBOURHOOD_METRICS):
                test = self._neighbourhood_test(method, lead, metric)
                rows.append((method, FROZEN, lead, FROZEN, metric, "paired t", *test))
        entries = ["encoder", "against", "against_encoder", "metric"]
        table = pd.DataFrame(rows, columns=["method", *entries, "test", "difference", "p", "reason"])
        table = table.assign(target=self.task.name, p_holm=table.groupby("metric").p.transform(holm))
        return table[["method", "target", *entries, "difference", "test", "p", "p_holm", "reason"]]

    def tested_pairs(self) -> pd.DataFrame:
        """Return tested subjects' pairs, with `subject`, `fold`, `person`, `age` and `group`, or NaN."""
        cohort = self.design.cohort
        pairs, subject = cohort.pairs, cohort.scans.subject[cohort.pairs["first"]]
        pairs = pairs.assign(
            subject=subject.to_numpy(),
            fold=self.design.split[subject].to_numpy(),
            person=cohort.person[subject].to_numpy(),
            age=cohort.age[pairs["first"]].to_numpy(),
            group=self.task.of_pairs(pairs),
        )
        return pairs[pairs.fold.isin(self.design.folds)]

    def group_paces(self, method: str) -> pd.DataFrame:
        """Return `paces` of the groups' tested people, in the folds where `method` has an ageing axis.

        A row also has `group`, `fold`, and `age` in the middle of follow-up. A person whose label changes
        counts once: in their first group, with the pairs that start in it.
        """
        pairs = self.tested_pairs().dropna(subset="group")
        pairs = pairs[pairs.group == pairs.groupby("subject").group.transform("first")]
        people = pairs.drop_duplicates("person")[["subject", "group", "fold", "age"]]
        parts = []
        for fold, year in self.years[method].items():
            position = self.z(method, fold)[:, 0]
            measured = paces(self.design.cohort.scans, pairs[pairs.fold == fold], position, year)
            parts.append(people[people.fold == fold].merge(measured, on="subject"))
        table = pd.concat(parts, ignore_index=True)
        return table.assign(age=table.age + table.follow_up / 2)

    def _pace_difference(self, method: str) -> Difference:
        if not self.years[method]:
            return Difference(reason=NO_AXIS)
        people = self.group_paces(method)
        if len(people) and people.pace.isna().all():
            return Difference(reason=people.reason.mode()[0])
        return pace_difference(people.dropna(subset="pace"))

    @cached_property
    def speeds(self) -> pd.DataFrame:
        """The positive class's mean pace less the other's. `folds` counts those with an ageing axis."""
        groups = " less ".join(self.task.target.classes[::-1])
        rows = [
            (method, self.task.name, groups, len(self.years[method]), *self._pace_difference(method))
            for method in (self.encoders if self.task.is_label else [])
        ]
        table = pd.DataFrame(rows, columns=["method", "target", "groups", "folds", *Difference._fields])
        table.insert(len(table.columns) - 1, "p_holm", holm(table.p))
        return table

    def predictions(self) -> pd.DataFrame:
        """Return the rows of `predictions.csv`.

        A label's `predicted` is its probability if the classes were equally common, and `probability` is
        that at the cohort's own shares.
        """
        table = pd.concat(
            rows.assign(method=method, encoder=encoder, target=self.task.name, true=rows.y, reason="")
            for (method, encoder), rows in self.predicted.items()
        ).reset_index(drop=True)
        table["session"] = self.design.cohort.scans.session[table["first"]].to_numpy()
        if self.task.is_label:
            table["probability"] = expit(table.predicted + logit(self.task.positive_share))
            table["predicted"] = expit(table.predicted)
        else:
            table = table.assign(probability=np.nan, reason="a number has no probability")
        if self.task.is_per_subject:
            table = table.assign(session="", reason="a subject's label has no session")
        columns = ["fold", "subject", "session", "true", "predicted", "scored", "probability", "reason"]
        return table[[*RESULT_COLUMNS[:3], *columns]]
