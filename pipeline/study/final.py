"""The study's final model: an encoder that saw every subject, with heads whose errors come from the folds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from ...preprocessing.recipe import MODALITIES
from ..bundle.files import CARD, copy_parts
from ..cohort import write_table
from ..embed.writer import paces
from ..folder import MANIFEST, copy_file, write_json
from ..model import CHECKPOINT, FINGERPRINTS, WEIGHTS, TrainedModel
from ..predict.heads import Field, Heads, Label, Linear, Number
from ..predict.table import pair_inputs
from ..report.arrows import Arrows, components
from ..report.page import write_page
from ..train.split import HASHES
from ..train.summary import PAIRS_SHOWN
from .design import Design
from .folder import EVERYONE, MODEL
from .linear import fit_linear, fit_spread, margin
from .targets import SUBJECT_LABEL, Task

CHECKS = "tables/final_model.csv"


def typical_year(scans: pd.DataFrame, pairs: pd.DataFrame, position: np.ndarray, typical: pd.Series) -> float:
    """Return the `typical` subjects' yearly change of z0, whose unit is the average of all subjects'."""
    own = paces(scans, pairs.assign(left_out=""), position).set_index("subject").pace
    theirs = own[own.index.isin(typical)].mean()
    return float(theirs / own.mean()) if theirs > 0 and own.mean() > 0 else 1.0


class FinalModel:
    """The heads of one method.

    Args:
        units: for each subject, the number of those that a split must keep together.

    Attributes:
        unseen: for each head, its predictions for each fold's test subjects, by that fold's encoder and head.
    """

    def __init__(
        self, design: Design, method: str, model: TrainedModel, tasks: Sequence[Task], units: pd.Series
    ) -> None:
        self.design, self.method, self.model, self.units = design, method, model, units
        self.z = np.array(design.place(EVERYONE, method).z(), float)
        self.unseen: list[pd.DataFrame] = []
        self.scores: list[str] = []
        scans, numbers = design.cohort.scans, [task for task in tasks if not task.is_label]
        age = next((task for task in numbers if task.target.column == "age"), None)
        typical = age.examples.subject[age.examples.counts] if age and age.target.reference else scans.subject
        self.heads = Heads(
            numbers={"age" if task is age else task.name: self._number(task) for task in numbers},
            labels={task.name: self._label(task) for task in tasks if task.is_label},
            spread=fit_spread(self.z, scans.subject.map(units)),
            field=self._field(),
            year=typical_year(scans, design.cohort.pairs, self.z[:, 0], typical) if model.has_axis else None,
            is_simulated=design.cohort.is_simulated,
        )

    def _fitted(self, examples: pd.DataFrame, is_label: bool) -> tuple[Linear, pd.DataFrame]:
        def inputs(z: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
            return pair_inputs(z, rows) if "second" in rows else z[rows["first"]].astype(float)

        examples, parts = examples.assign(unit=examples.subject.map(self.units))[examples.counts], []
        for fold in self.design.folds:
            z, tested = (
                self.design.place(fold, self.method).z(),
                examples.subject.map(self.design.split) == fold,
            )
            linear = fit_linear(inputs(z, examples[~tested]), examples[~tested], is_label)
            parts.append(examples[tested].assign(fold=fold, predicted=linear(inputs(z, examples[tested]))))
        return fit_linear(inputs(self.z, examples), examples, is_label), pd.concat(parts)

    def _number(self, task: Task) -> Number:
        linear, rows = self._fitted(task.examples, is_label=False)
        errors, weights = rows.predicted - rows.y, 1 / rows.groupby("person").y.transform("size")
        for fold in rows.fold.unique() if rows.fold.nunique() > 1 else ():
            own = rows.fold == fold
            rows.loc[own, "covered"] = 1.0 * (errors[own].abs() <= margin(errors[~own], rows.person[~own]))
        score = f"{task.target}: a mean absolute error of {np.average(errors.abs(), weights=weights):.1f}"
        if "covered" in rows:
            share = np.average(rows.covered, weights=weights)
            score += f", and {100 * share:.0f} % inside the 90 % interval that the other folds gave"
        self._record(task.name, rows, score)
        slope, intercept = np.polyfit(rows.y, rows.predicted, 1, w=weights**0.5).tolist()
        span = task.examples.y[task.examples.counts].agg(["min", "max"]).round().tolist()
        return Number(linear, margin(errors, rows.person), slope, intercept, span)

    def _label(self, task: Task) -> Label:
        kinds, cohort = {"a scan": task.examples}, self.design.cohort
        if task.target.kind == SUBJECT_LABEL:
            scans = (
                cohort.scans[["subject"]]
                .assign(y=task.of_scan, first=cohort.scans.index, counts=True)
                .dropna()
            )
            kinds = {"a scan": scans.assign(person=scans.subject.map(cohort.person)), "pairs": task.examples}
        heads: list[Linear] = []
        for kind, examples in kinds.items():
            linear, rows = self._fitted(examples, is_label=True)
            if "second" in rows:
                rows = rows.assign(
                    predicted=rows.groupby("subject").predicted.transform("mean")
                ).drop_duplicates("subject")
            auc = (
                f"an AUC of {roc_auc_score(rows.y, rows.predicted):.2f}"
                if rows.y.nunique() > 1
                else "no score"
            )
            score = f"{task.target} from {kind}, not matched for age: {auc}"
            self._record(f"{task.name} from {kind}", rows.assign(predicted=expit(rows.predicted)), score)
            heads.append(linear)
        return Label(list(task.target.classes), heads[0], heads[1] if heads[1:] else None)

    def _record(self, head: str, rows: pd.DataFrame, score: str) -> None:
        sessions = self.design.cohort.scans.session.to_numpy()[rows["first"]]
        self.unseen.append(rows.assign(head=head, session=sessions, true=rows.y))
        self.scores.append(f"{score} ({rows.person.nunique()} subjects).")

    def _field(self) -> Field:
        cohort = self.design.cohort
        pairs = cohort.pairs.sample(min(len(cohort.pairs), PAIRS_SHOWN), random_state=0)
        arrows = Arrows(self.z[pairs["first"]], self.z[pairs.second], cohort.age.to_numpy()[pairs["first"]])
        pca = components([arrows])
        ends = np.stack([pca.transform(arrows.start), pca.transform(arrows.end)], 1)
        return Field(*map(torch.tensor, (pca.mean_, pca.components_, ends, arrows.age.round())))

    def write(self) -> None:
        """Write the bundle, which holds no scan, path or ID, and the table that its scores come from."""
        out, cohort = self.design.out, self.design.cohort
        # Until its manifest is back, the folder does not pass for a model.
        for name in (MANIFEST, CHECKPOINT):
            (out / MODEL / name).unlink(missing_ok=True)
        copy_parts(self.model.folder, out / MODEL)
        self.heads.write(out / MODEL)
        write_page(
            out / MODEL / CARD,
            "model_card.md",
            method=self.method,
            what=MODALITIES[self.model.modality],
            recipe=cohort.recipe,
            subjects=cohort.person.nunique(),
            scans=len(cohort.scans),
            heads=self.heads,
            scores=self.scores,
        )
        seen = {use: hashes for use, hashes in self.model.fingerprints.items() if use != "heads"}
        rest = set(cohort.people[HASHES].to_numpy().flat).difference([""], *seen.values())
        write_json(out / MODEL / FINGERPRINTS, seen | {"heads": sorted(rest)})
        for name in (WEIGHTS, CHECKPOINT, MANIFEST):
            if (self.model.folder / name).exists():
                copy_file(self.model.folder / name, out / MODEL / name)
        columns = ["head", "fold", "subject", "session", "true", "predicted", "covered"]
        write_table(pd.concat(self.unseen).reindex(columns=columns), out / CHECKS)
