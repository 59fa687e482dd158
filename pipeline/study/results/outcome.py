"""All that a study finds for one task: scores, comparisons, and the groups' paces."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from ...model import NO_AXIS, class_probabilities
from ...stats import (
    Effect,
    Score,
    adjusted_effect,
    fold_test,
    holm,
    pooled_alpha,
    pooled_p,
    score_over_folds,
    survival_curve,
)
from ..plan.design import Design
from ..plan.folder import CONTROLS, COVARIATES, DEFAULT, FROZEN
from ..plan.scanner_names import SCANNER, shown_values
from ..plan.tasks import Task
from .effects import contrasts, one_id_a_person, subject_adjusters
from .neighbourhoods import MAX_POINTS, MIN_POINTS, NEIGHBOURHOOD_METRICS, neighbourhood_scores
from .paces import Paces
from .predictions import predictions_of

MIN_PER_SITE = 5
RESULT_COLUMNS = ["method", "target", "encoder", "metric", *Score._fields]


class Outcome:
    """Tables for one task, from what the study's folder holds. A `reason` explains a row's empty cells.

    Attributes:
        predicted: `predictions_of` the task, by method and encoder.
        lead: the method that the others are tested against: lne, or else the final model's, or the first.
        encoders: the methods and controls that have a frozen z, the lead first.
        rows, scored: the tested rows that every entry predicts, and those of them that are scored.
    """

    def __init__(self, task: Task, design: Design, paces: Paces | None = None) -> None:
        self.task, self.design, self.paces = task, design, paces or Paces(design)
        self.predicted = {(method, encoder): rows for method, encoder, rows in predictions_of(task, design)}
        methods = [method for method, _ in self.predicted if method not in CONTROLS]
        self.lead = next((each for each in (DEFAULT, design.lead, *methods) if each in methods), None)
        frozen = [method for method in self.paces.encoders if (method, FROZEN) in self.predicted]
        self.encoders = sorted(frozen, key=lambda method: method != self.lead)
        self.rows = self.predicted[COVARIATES, FROZEN]
        self.scored = self.rows[self.rows.scored]
        self.can_be_scored = task.can_score(self.scored)

    def z(self, method: str, fold: str) -> np.ndarray:
        """Return z (N, 1024) of the cohort's scans by one of the `encoders`."""
        return self.design.place(fold, method).z()

    def _scores(self, rows: pd.DataFrame) -> dict[str, Score]:
        if not self.task.can_score(rows):
            return dict.fromkeys(
                self.task.metrics, Score(reason=f"the test subjects do not have {self.task.needs}")
            )
        return self.task.scores(rows, pooled_alpha(rows.fold.nunique()))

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

    def _results_by(self, title: str, column: str, values: pd.Series) -> pd.DataFrame:
        """Return the scores for each of a column's values, or one row that says why it has none."""
        names, table = values.value_counts().index, []
        for name, shown_as in zip(names, shown_values(self.design.cohort, column, names), strict=True):
            subset = self.scored[values[self.scored["first"]].to_numpy() == name]
            if (subjects := subset.person.nunique()) >= MIN_PER_SITE and self.task.can_score(subset):
                rows = self._score_rows(subset.index)
            else:
                reason = f"a score needs {MIN_PER_SITE} test subjects, with {self.task.needs}"
                rows = [("", self.task.name, "", "", *Score(reason=reason))]
            table += [(name, subjects, *row, shown_as) for row in rows]
        return pd.DataFrame(table, columns=[title, "subjects", *RESULT_COLUMNS, "shown_as"])

    @cached_property
    def by_scanner(self) -> pd.DataFrame:
        """Each scanner's scores. `shown_as` is its name on the page."""
        return self._results_by(SCANNER, SCANNER, self.design.cohort.spelled_if_any(SCANNER))

    @cached_property
    def by_site(self) -> pd.DataFrame:
        """Each site's scores, like `by_scanner`."""
        return self._results_by("site", self.design.cohort.site_column, self.design.cohort.site)

    @cached_property
    def neighbourhoods(self) -> dict[str, pd.DataFrame]:
        """Each method's SC and RVRC in each fold, among the first scans of the fold's test subjects."""
        people = self.rows[self.rows.counts].drop_duplicates("person").groupby("fold")["first"]
        folds = {str(fold): scans[:MAX_POINTS] for fold, scans in people if len(scans) >= MIN_POINTS}
        return {
            method: pd.DataFrame(
                [neighbourhood_scores(self.z(method, fold)[scans]) for fold, scans in folds.items()],
                columns=list(NEIGHBOURHOOD_METRICS),
            )
            for method in self.encoders
        }

    def _neighbourhood_score(self, method: str, metric: str) -> Score:
        values = self.neighbourhoods[method][metric]
        if values.empty:
            return Score(reason=f"no fold has {MIN_POINTS} test subjects")
        if not (np.isfinite(values) & (values > 0)).all():
            return Score(reason="several scans have the same z")
        return score_over_folds(values.to_numpy(), NEIGHBOURHOOD_METRICS[metric])

    def _neighbourhood_test(self, method: str, lead: str, metric: str) -> tuple[float, float, str]:
        """Return the difference from the lead, its p, and the reason if either is NaN."""
        score, lead_score = (self._neighbourhood_score(each, metric) for each in (method, lead))
        if np.isnan(difference := score.value - lead_score.value):
            return np.nan, np.nan, score.reason if np.isnan(score.value) else f"{lead} has no value"
        p = fold_test(*(self.neighbourhoods[each][metric].to_numpy() for each in (method, lead)))
        return difference, p, "a test needs two folds with different scores" if np.isnan(p) else ""

    def rival_of(self, encoder: str) -> tuple[str, str]:
        """Return the lead's entry with this kind of encoder, or else its only one."""
        entries = [key for key in self.predicted if key[0] == self.lead]
        return next((key for key in entries if key[1] == encoder), entries[0])

    def _prediction_test(self, entry: tuple[str, str]) -> tuple:
        """Return the row of `comparisons` that tests a method's predictions against the lead's."""
        rival, metric, scored = self.rival_of(entry[1]), self.task.tested_metric, self.scored
        difference = self.value(*entry, metric).value - self.value(*rival, metric).value
        p = self.task.test(*(self.predicted[key].loc[scored.index] for key in (entry, rival)))
        p, reason = pooled_p(scored.fold.nunique(), p), "too few subjects convert" if np.isnan(p) else ""
        return *entry, *rival, metric, self.task.test_name, difference, p, reason

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Each entry less the lead's. `p_holm` is corrected over this task's tests of that metric."""
        rows = []
        if self.lead and self.can_be_scored:
            rows += [self._prediction_test(entry) for entry in self.predicted if entry[0] != self.lead]
        if self.lead in self.encoders:
            lead, *others = self.encoders
            for method, metric in product(others, NEIGHBOURHOOD_METRICS):
                test = self._neighbourhood_test(method, lead, metric)
                rows.append((method, FROZEN, lead, FROZEN, metric, "paired t", *test))
        entries = ["encoder", "against", "against_encoder", "metric"]
        table = pd.DataFrame(rows, columns=["method", *entries, "test", "difference", "p", "reason"])
        table = table.assign(target=self.task.name, p_holm=table.groupby("metric").p.transform(holm))
        return table[["method", "target", *entries, "difference", "test", "p", "p_holm", "reason"]]

    def unseen_pairs(self) -> pd.DataFrame:
        """Return `Paces.pairs` with the `fold` that never trained on them, `age` and `group`, or NaN."""
        pairs = self.paces.pairs
        pairs = pairs.assign(
            fold=self.design.measured_in[pairs.subject].to_numpy(),
            age=self.design.cohort.age[pairs["first"]].to_numpy(),
            group=self.task.of_pairs(pairs),
        )
        return pairs.dropna(subset="fold")

    def group_paces(self, method: str) -> pd.DataFrame:
        """Return `Paces.of` the groups' people, each with their `group` and the `age` that they start at.

        A person whose label changes counts once: in the last group that a pair of theirs starts in, with
        the pairs that start in it. By their first, no one who takes up drinking would count as a drinker.
        """
        pairs = self.unseen_pairs().dropna(subset="group")
        pairs = pairs[pairs.group == pairs.groupby("subject").group.transform("last")]
        people = pairs.groupby("subject")[["group", "age"]].first().join(self.paces.of(method, pairs))
        return people.assign(pace=one_id_a_person(people.pace, self.design))

    def _pace_differences(self, method: str) -> Iterator[tuple[str, Effect]]:
        people = self.group_paces(method)
        others = subject_adjusters(self.design, people.follow_up, people.age).loc[people.index]
        others = others.drop(columns=self.task.target.column, errors="ignore")
        for contrast, group in contrasts(people.group, self.task.target.classes):
            if not self.paces.years[method]:
                yield contrast, Effect(reason=NO_AXIS)
            elif len(people) and people.pace.isna().all():
                yield contrast, Effect(reason=people.reason.mode()[0])
            else:
                yield contrast, adjusted_effect(people.pace, group, others)

    @cached_property
    def speeds(self) -> pd.DataFrame:
        """Each later class's mean pace less the first's. `folds` counts those with an ageing axis."""
        rows = [
            (method, self.task.name, contrast, len(self.paces.years[method]), *effect)
            for method in (self.encoders if self.task.is_label else [])
            for contrast, effect in self._pace_differences(method)
        ]
        table = pd.DataFrame(rows, columns=["method", "target", "groups", "folds", *Effect._fields])
        table.insert(len(table.columns) - 1, "p_holm", holm(table.p))
        return table

    @cached_property
    def survival(self) -> pd.DataFrame:
        """Each entry's `survival_curve` for the halves of each fold that it gives a lower and higher risk."""
        curves = []
        for (method, encoder), rows in self.predicted.items() if self.task.is_survival else ():
            is_higher = rows.predicted > rows.groupby("fold").predicted.transform("median")
            for higher, half in rows.groupby(is_higher):
                risk = "higher risk" if higher else "lower risk"
                names = {"method": method, "encoder": encoder, "group": risk, "subjects": len(half)}
                curves.append(survival_curve(half).assign(**names))
        columns = ["method", "encoder", "group", "subjects", "time", "survival", "ci_low", "ci_high"]
        table = (pd.concat(curves, ignore_index=True) if curves else pd.DataFrame()).reindex(columns=columns)
        return table.assign(reason=np.where(table.ci_low.isna(), "everyone has converted", ""))

    def predictions(self) -> pd.DataFrame:
        """Return the rows of `predictions.csv`.

        Of two classes, `predicted` is the last one's probability if they were equally common, and
        `probability` is that at the cohort's own shares. Of more, `predicted` is the class that is called,
        and each has a column `probability_CLASS`.
        """
        task = self.task
        table = pd.concat(
            rows.assign(method=method, encoder=encoder, target=task.name, true=rows.y, reason="")
            for (method, encoder), rows in self.predicted.items()
        ).reset_index(drop=True)
        table["session"] = self.design.cohort.scans.session[table["first"]].to_numpy()
        outputs, own = task.outputs(table), ["event"] if task.is_survival else []
        if task.is_per_subject:
            table = table.assign(session="", reason="a subject's label has no session")
        if not task.is_label:
            table = table.assign(probability=np.nan, reason="a number has no probability")
        elif outputs.ndim == 1:
            probability = class_probabilities(outputs, task.class_shares)[:, 1]
            table = table.assign(predicted=expit(outputs), probability=probability)
        else:
            own = [f"probability_{name}" for name in task.target.classes]
            table[own] = class_probabilities(outputs, task.class_shares)
            table = table.assign(
                predicted=outputs.argmax(1), probability=np.nan, reason="each class has its own probability"
            )
        columns = ["fold", "subject", "session", "true", "predicted", "scored", "probability", "reason"]
        return table[[*RESULT_COLUMNS[:3], *columns, *own]]
