"""All that a study finds for one task: scores, comparisons, and the groups' speeds."""

from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from ...models.measures import neighbour_distances, revised_variance_ratio, silhouette_coefficient
from . import scores
from .design import Design
from .folder import CONTROLS, COVARIATES, FROZEN, VOXELS
from .predictions import predictions_of, stored_as
from .significance import delong, holm, paired_t
from .speeds import UNKNOWN, adjusted_ratio
from .targets import SUBJECT_LABEL, Task

NEIGHBOURS = 5
MIN_PER_SCANNER = 5
MAX_NEIGHBOURHOOD = 5000
RESULT_COLUMNS = ["method", "target", "encoder", "metric", "value", "ci_low", "ci_high"]


class Outcome:
    """Tables for one task, from what the study's folder holds.

    Attributes:
        predicted: `predictions_of` the task, by method and encoder.
        lead: the method that the others are tested against: lne, or without it the first.
        encoders: the methods that have a frozen z, the control `random` among them.
    """

    def __init__(self, task: Task, design: Design) -> None:
        self.task, self.design = task, design
        self.predicted = {(method, encoder): rows for method, encoder, rows in predictions_of(task, design)}
        self.lead = next((method for method, _ in self.predicted if method not in CONTROLS), None)
        self.encoders = [m for m, kind in self.predicted if kind == FROZEN and m not in (VOXELS, COVARIATES)]
        self.rows = self.predicted[COVARIATES, FROZEN]
        self.scored = self.rows[self.rows.scored]
        self.can_be_scored = self.scored.y.nunique() > 1

    def _score(self, rows: pd.DataFrame) -> pd.DataFrame:
        scorer = scores.classification if self.task.is_label else scores.regression
        return scores.with_intervals(scorer(rows.y.to_numpy(), rows.predicted.to_numpy()), rows.person)

    def _named(self, parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
        table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)
        return table.assign(target=self.task.name).reindex(columns=columns)

    @cached_property
    def results(self) -> pd.DataFrame:
        parts = [
            self._score(rows[rows.scored]).assign(method=method, encoder=encoder)
            for (method, encoder), rows in self.predicted.items()
            if self.can_be_scored
        ]
        for method, rows in self.neighbourhoods.items():
            scorer = scores.means(sc=rows.sc.to_numpy(), rvrc=rows.rvrc.to_numpy())
            parts.append(
                scores.with_intervals(scorer, rows.index.to_numpy()).assign(method=method, encoder=FROZEN)
            )
        return self._named(parts, RESULT_COLUMNS)

    def value(self, method: str, encoder: str, metric: str) -> pd.Series:
        return self.results.set_index(["method", "encoder", "metric"]).loc[method, encoder, metric]

    @cached_property
    def by_scanner(self) -> pd.DataFrame:
        cohort, parts = self.design.cohort, []
        scanner = cohort.spelled_if_any("scanner")[self.scored["first"]].set_axis(self.scored.index)
        for name, own in self.scored.groupby(scanner):
            if own.person.nunique() >= MIN_PER_SCANNER and own.y.nunique() > 1:
                parts += [
                    self._score(rows.loc[own.index]).assign(
                        method=method, encoder=encoder, scanner=name, subjects=own.person.nunique()
                    )
                    for (method, encoder), rows in self.predicted.items()
                ]
        return self._named(parts, ["scanner", "subjects", *RESULT_COLUMNS])

    @cached_property
    def neighbourhoods(self) -> dict[str, pd.DataFrame]:
        """Each method's SC and RVRC for each person, among the first scans of their fold's test subjects."""
        people, found = self.rows[self.rows.counts].drop_duplicates("person"), {}
        folds = [own[:MAX_NEIGHBOURHOOD] for _, own in people.groupby("fold") if len(own) >= 5]
        for method in self.encoders if folds else []:
            parts = []
            for own in folds:
                z = self.design.place(own.fold.iloc[0], stored_as(method)).z()[own["first"]]
                distances = neighbour_distances(torch.tensor(z), min(NEIGHBOURS, (len(own) - 1) // 2))
                terms = {"sc": silhouette_coefficient(*distances), "rvrc": revised_variance_ratio(*distances)}
                parts.append(pd.DataFrame({name: each.numpy() for name, each in terms.items()}, own.person))
            found[method] = pd.concat(parts)
        return {method: rows for method, rows in found.items() if np.isfinite(rows).all(axis=None)}

    def rival_of(self, encoder: str) -> tuple[str, str]:
        """Return the lead's entry with this kind of encoder, or else its only one."""
        own = [key for key in self.predicted if key[0] == self.lead]
        return next((key for key in own if key[1] == encoder), own[0])

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Each entry less the lead's. `p_holm` is corrected over this task's tests of that metric."""
        tests, y, people = [], self.scored.y.to_numpy(), self.scored.person.to_numpy()
        for key in self.predicted if self.lead and self.can_be_scored else []:
            if key[0] == self.lead:
                continue
            rival = self.rival_of(key[1])
            ours, theirs = (
                self.predicted[each].predicted[self.scored.index].to_numpy() for each in (key, rival)
            )
            if self.task.is_label:
                tests.append((key, rival, "auc", "DeLong", delong(y, ours, theirs, people)))
            else:
                tests.append(
                    (key, rival, "rmse", "paired t", paired_t((ours - y) ** 2, (theirs - y) ** 2, people))
                )
        for method, rows in self.neighbourhoods.items():
            if self.lead in self.neighbourhoods and method != self.lead:
                for metric, theirs in self.neighbourhoods[self.lead].items():
                    p = paired_t(rows[metric].to_numpy(), theirs.to_numpy(), rows.index.to_numpy())
                    tests.append(((method, FROZEN), (self.lead, FROZEN), metric, "paired t", p))
        table = pd.DataFrame(
            [
                (key[0], self.task.name, key[1], *rival, metric, self._less(key, rival, metric), test, p)
                for key, rival, metric, test, p in tests
            ],
            columns=[*RESULT_COLUMNS[:3], "against", "against_encoder", "metric", "difference", "test", "p"],
        )
        return table.assign(p_holm=table.groupby("metric").p.transform(holm))

    def _less(self, ours: tuple[str, str], theirs: tuple[str, str], metric: str) -> float:
        return self.value(*ours, metric).value - self.value(*theirs, metric).value

    def tested_pairs(self) -> pd.DataFrame:
        """Return the pairs of tested subjects, with their `fold`, `person`, `age` and `group`, or NaN."""
        cohort, task = self.design.cohort, self.task
        pairs, subject = cohort.pairs, cohort.scans.subject[cohort.pairs["first"]]
        group = task.of_scan[pairs["first"]].to_numpy()
        if task.target.kind == SUBJECT_LABEL:
            group = np.where(task.of_scan[pairs.second].isna(), np.nan, group)
        pairs = pairs.assign(
            fold=self.design.split[subject].to_numpy(),
            person=cohort.person[subject].to_numpy(),
            age=cohort.age[pairs["first"]].to_numpy(),
            group=group,
        )
        return pairs[pairs.fold.isin(self.design.folds)]

    def pair_speeds(self, method: str) -> pd.DataFrame:
        """Return the `tested_pairs` of the two groups with their `speed`, each by its own fold's encoder."""
        pairs = self.tested_pairs().dropna(subset="group").assign(speed=np.nan)
        for fold, own in pairs.groupby("fold"):
            z = self.design.place(str(fold), stored_as(method)).z()
            lengths = np.linalg.norm(z[own.second].astype(np.float64) - z[own["first"]], axis=1)
            pairs.loc[own.index, "speed"] = lengths / own.interval
        return pairs

    @cached_property
    def speeds(self) -> pd.DataFrame:
        methods, classes = self.encoders * self.task.is_label, self.task.target.classes
        rows = [{"method": method, **adjusted_ratio(self.pair_speeds(method))} for method in methods]
        table = pd.DataFrame(rows, columns=["method", *UNKNOWN])
        table.insert(1, "target", self.task.name)
        table.insert(2, "groups", " over ".join(classes[::-1]))
        return table.assign(p_holm=holm(table.p))

    def predictions(self) -> pd.DataFrame:
        """Return the rows of `predictions.csv`. A label's `predicted` is a probability."""
        sessions = self.design.cohort.scans.session[self.rows["first"]].to_numpy()
        parts = [
            rows.assign(
                method=method,
                encoder=encoder,
                session="" if self.task.target.kind == SUBJECT_LABEL else sessions,
                true=rows.y,
                predicted=expit(rows.predicted) if self.task.is_label else rows.predicted,
            )
            for (method, encoder), rows in self.predicted.items()
        ]
        return self._named(
            parts, [*RESULT_COLUMNS[:3], "fold", "subject", "session", "true", "predicted", "scored"]
        )
