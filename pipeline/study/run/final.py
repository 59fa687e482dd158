"""The study's final model: an encoder that saw every subject, with heads whose errors come from the folds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from ....bundles import PACKAGED
from ....models import ADDITIONS, method_names
from ...bundle import CARD, LICENCE, METADATA, packaged_config, parts_of, with_data_source
from ...cohort import write_table
from ...dataset import HASHES, VolumeSet
from ...model import (
    CHECKPOINT,
    COVERAGE,
    Field,
    Heads,
    Label,
    Linear,
    Model,
    Number,
    Spread,
    appearances,
    as_bytes,
    class_probabilities,
    pair_inputs,
    read_tensors,
)
from ...report import Arrows, principal_plane, render_template
from ...stats import ALPHA, conformal_margin
from ...store import as_json
from ...train import PAIRS_SHOWN
from ..plan.design import Design
from ..plan.folder import EVERYONE, MODEL, PRETRAINED
from ..plan.tasks import Task
from .age import fit_age
from .linear import fit_linear, fit_spread

UNSEEN_TABLE = "tables/final_model.csv"
WIDENING, LEARNED_WIDENING = 1.5, 0.3
"""A `Number`'s, without and with an encoder that ignores the scanner. They were chosen on two other sites."""
SCANS_FOR_SCANNERS = 2000


def _is_number(value: object) -> bool:
    """Tell whether a setting is a number, a truth value or a list of those."""
    values = value if isinstance(value, list) and value else [value]
    return all(isinstance(each, int | float) for each in values)


def arrow_field(z: np.ndarray, pairs: pd.DataFrame, ages: pd.Series) -> Field:
    """Return some of the `pairs` as arrows in the plane that shows most of z."""
    pairs = pairs.sample(min(len(pairs), PAIRS_SHOWN), random_state=0)
    arrows = Arrows(z[pairs["first"]], z[pairs.second], ages.to_numpy()[pairs["first"]])
    plane = principal_plane([arrows])
    ends = np.stack([plane.place(arrows.start), plane.place(arrows.end)], 1)
    return Field(*map(torch.tensor, (plane.centre, plane.axes, ends, arrows.age.round())))


class FinalModel:
    """One method's model of the whole cohort, with a linear head for each task.

    Args:
        units: for each subject, the number of those that a split must keep together.

    Attributes:
        unseen: for each head, its predictions for each fold's test subjects, by that fold's encoder and head.
        scores: for each head, a sentence on how good those predictions are.
    """

    def __init__(
        self, design: Design, method: str, model: Model, tasks: Sequence[Task], units: pd.Series
    ) -> None:
        self.design, self.method, self.model, self.units = design, method, model, units
        self.z = np.array(design.place(EVERYONE, method).z(), float)
        self.unseen: list[pd.DataFrame] = []
        self.scores: list[str] = []
        numbers = {
            task.name: task for task in tasks if not (task.is_label or task.is_age or task.is_survival)
        }
        if design.age is not None:
            numbers = {"age": design.age} | numbers
        year, reference = design.final_unit(method)
        self.heads = Heads(
            numbers={name: self._number(task) for name, task in numbers.items()},
            labels={task.name: self._label(task) for task in tasks if task.is_label},
            spread=fit_spread(self.z, design.cohort.scans.subject.map(units)),
            field=arrow_field(self.z, design.cohort.pairs, design.cohort.age),
            year=year,
            is_simulated=design.cohort.is_simulated or model.is_simulated,
            reference=reference,
        )

    def _fit(self, task: Task, examples: pd.DataFrame) -> tuple[Linear, pd.DataFrame]:
        """Return the head of all examples, and the tested ones with `predicted` by their fold's own head."""

        def inputs(fold: str, rows: pd.DataFrame) -> np.ndarray:
            z = self.design.place(fold, self.method).z(task)
            return pair_inputs(z, rows) if "second" in rows else z[rows["first"]].astype(float)

        def head(fold: str, rows: pd.DataFrame) -> Linear:
            if not task.is_age:
                return fit_linear(inputs(fold, rows), rows, task.is_label)
            is_pretrained = self.method.startswith(PRETRAINED)
            model = self.model if is_pretrained else self.design.model(fold, self.method)
            return fit_age(inputs(fold, rows), rows, model)

        examples, parts = examples.assign(unit=examples.subject.map(self.units))[examples.counts], []
        for fold in self.design.folds:
            is_tested = examples.subject.map(self.design.split) == fold
            fitted, tested = examples[~is_tested], examples[is_tested]
            linear = head(fold, fitted)
            parts.append(task.with_outputs(tested.assign(fold=fold), linear(inputs(fold, tested))))
        return head(EVERYONE, examples), pd.concat(parts)

    def _number(self, task: Task) -> Number:
        linear, rows = self._fit(task, task.examples)
        errors, weights = rows.predicted - rows.y, 1 / rows.groupby("person").y.transform("size")
        score = f"{task.target}: a mean absolute error of {np.average(errors.abs(), weights=weights):.1f}"
        if rows.fold.nunique() > 1:
            for fold in rows.fold.unique():
                inside = rows.fold == fold
                margin = conformal_margin(errors[~inside], rows.person[~inside], COVERAGE)
                rows.loc[inside, "covered"] = (errors[inside].abs() <= margin).astype(float)
            share = np.average(rows.covered, weights=weights)
            score += f", and {100 * share:.0f} % inside the 90 % interval that the other folds gave"
        self._record(task.name, rows, score)
        slope, intercept = np.polyfit(rows.y, rows.predicted, 1, w=weights**0.5).tolist()
        span = task.examples.y[task.examples.counts].agg(["min", "max"]).round().tolist()
        margin = conformal_margin(errors, rows.person, COVERAGE)
        widening = LEARNED_WIDENING if task.is_age and self.model.anatomy_steps else WIDENING
        return Number(linear, margin, slope, intercept, span, self._scanners, widening)

    @cached_property
    def _scanners(self) -> Spread:
        scans = self.design.cohort.scans
        scans = scans.sample(min(len(scans), SCANS_FOR_SCANNERS), random_state=0, ignore_index=True)
        volumes = VolumeSet(scans, self.design.cohort.recipe, scans)
        return fit_spread(appearances(volumes), scans.subject.map(self.units))

    def _label(self, task: Task) -> Label:
        of_scan, rows = self._fit(task, task.scan_examples(self.design.cohort))
        self._record_label(task, "a scan", rows)
        of_pair, shares = None, task.class_shares.tolist()
        if "second" in task.examples:
            of_pair, rows = self._fit(task, task.examples)
            self._record_label(task, "pairs", task.pooled(rows))
        return Label(list(task.target.classes), of_scan, of_pair, shares[1] if len(shares) == 2 else shares)

    def _record_label(self, task: Task, source: str, rows: pd.DataFrame) -> None:
        auc = f"an AUC of {task.scores(rows, ALPHA)['auc'].value:.2f}" if task.can_score(rows) else "no score"
        score = f"{task.target} from {source}, not matched for age: {auc}"
        shares = class_probabilities(task.outputs(rows), task.class_shares)
        predicted = shares[:, 1] if shares.shape[1] == 2 else task.outputs(rows).argmax(1)
        self._record(f"{task.name} from {source}", rows.assign(predicted=predicted), score)

    def _record(self, head: str, rows: pd.DataFrame, score: str) -> None:
        sessions = self.design.cohort.scans.session.to_numpy()[rows["first"]]
        self.unseen.append(rows.assign(head=head, session=sessions, true=rows.y))
        self.scores.append(f"{score} ({rows.person.nunique()} subjects).")

    def _bundle(self) -> dict[str, bytes]:
        """Return the packaged bundle with the model's plain settings. Its own configs would be code."""
        config, stored = packaged_config("train.json"), self.model.manifest
        settings = stored["settings"] | {"epochs": stored.get("epochs")}
        config |= {name: value for name, value in settings.items() if name in config and _is_number(value)}
        config["anatomy_steps"] = self.model.anatomy_steps
        if str(settings.get("method")).removesuffix(ADDITIONS) in method_names():
            config["method"] = settings["method"]
        return parts_of(PACKAGED) | {"configs/train.json": as_json(config)}

    def write(self) -> None:
        """Write the bundle, which holds no scan, path or ID, and the table that its scores come from."""
        out, cohort = self.design.out, self.design.cohort
        model, scan_kind = self.model, self.model.modality.plural
        files = self._bundle()
        files[METADATA] = with_data_source(
            files[METADATA], scan_kind, is_simulated=self.heads.is_simulated, has_terms=bool(model.licence)
        )
        files[CARD] = render_template(
            "model_card.md",
            method=self.method,
            what=scan_kind,
            recipe=cohort.recipe,
            subjects=cohort.person.nunique(),
            scans=len(cohort.scans),
            heads=self.heads,
            scores=self.scores,
            has_terms=bool(model.licence),
        ).encode()
        seen = {use: hashes for use, hashes in model.fingerprints.items() if use != "heads"}
        rest = set(cohort.people[HASHES].to_numpy().flat).difference([""], *seen.values())
        if (model.folder / CHECKPOINT).exists():
            # Saved anew, so that it holds nothing but tensors and plain values.
            files[CHECKPOINT] = as_bytes(read_tensors(model.folder / CHECKPOINT))
        replace(model, heads=self.heads, fingerprints=seen | {"heads": sorted(rest)}).save(out / MODEL, files)
        if CHECKPOINT not in files:
            (out / MODEL / CHECKPOINT).unlink(missing_ok=True)
        if not model.licence and LICENCE not in files:
            (out / MODEL / LICENCE).unlink(missing_ok=True)
        columns = ["head", "fold", "subject", "session", "true", "predicted", "covered"]
        write_table(pd.concat(self.unseen or [pd.DataFrame()]).reindex(columns=columns), out / UNSEEN_TABLE)
