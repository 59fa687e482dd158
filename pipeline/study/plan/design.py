"""A study as it is laid out before any work: its cohort, tasks, split and budget."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ....models import method_names
from ...bundle import WEIGHTS
from ...cohort import DIGEST_COLUMNS, PAIRING_COLUMNS, first_few, write_table
from ...errors import RefusalError
from ...model import Model, paces, typical_pace
from ...store import file_digest, write_json
from .cohort import StudyCohort
from .folder import CONTROLS, EVERYONE, FOLDS, MODEL, PRETRAINED, SCRATCH, Place, stored_methods
from .settings import PILOT_SHARE, Settings
from .sites import lopsided_sites
from .splits import TRAINING, VALIDATION, folds_of
from .tasks import Task
from .wave import is_for_pretraining


def pretrained_name(model: Model) -> str:
    """Return the name under which a study lists a pretrained model as a method."""
    return PRETRAINED + model.digest[:8]


def final_method(out: Path, methods: Sequence[str], model: Model | None) -> str | None:
    """Return the final model's method: the first that was asked for and learns, or else the pretrained one.

    A command that only adds other methods to a study leaves its final model's method as it is.
    """
    wanted = [name for name in methods if name != SCRATCH]
    if model is not None:
        wanted.append(pretrained_name(model))
    if shipped := file_digest(out / MODEL / WEIGHTS):
        for name in stored_methods(out):
            trained = file_digest(Place(out, EVERYONE, name).run / WEIGHTS)
            if (name == PRETRAINED + shipped[:8] or trained == shipped) and name not in (*wanted, SCRATCH):
                return name
    return wanted[0] if wanted else None


class Unit(NamedTuple):
    """How far z0 moves in a `year` of the `reference` group, or without one of the training subjects."""

    year: float | None
    reference: str


@dataclass(frozen=True)
class Design:
    """A study's layout.

    Attributes:
        origin: how the split was made, as words for the report.
        lead: the final model's method.
        age: the task that gives `brain_age`, and whose reference group gives the unit of a pace.
    """

    out: Path
    cohort: StudyCohort
    split: pd.Series
    settings: Settings
    origin: str
    lead: str | None = None
    age: Task | None = None

    @property
    def folds(self) -> list[str]:
        """The folds that test someone, in order."""
        return folds_of(self.split)

    @property
    def measured_in(self) -> pd.Series:
        """For each subject a fold whose encoder never trained on them, or NaN. Validation has the first."""
        return self.split.replace(VALIDATION, self.folds[0]).where(self.split != TRAINING)

    def place(self, fold: str, method: str) -> Place:
        """Return where a method's files in a fold are."""
        return Place(self.out, fold, method)

    def write_fold_tables(self) -> None:
        """Write each fold's table for pretraining, which lacks the fold's test subjects."""
        scans = self.cohort.scans.filter([*PAIRING_COLUMNS, "image", "age", "simulated", *DIGEST_COLUMNS])
        scans = scans[["subject", "session", "image", *scans.columns.drop(["subject", "session", "image"])]]
        scans = scans[is_for_pretraining(self.out, scans)]
        subject_fold = scans.subject.map(self.split)
        for fold in [*self.folds, EVERYONE]:
            table = scans.assign(validation=(subject_fold == VALIDATION).astype(int))[subject_fold != fold]
            write_table(table, self.place(fold, "").table)

    def require_unseen(self, model: Model) -> None:
        """Refuse a model of other volumes than these, or one that trained on a subject who is tested."""
        model.require_recipe(self.cohort.recipe)
        people = self.cohort.people
        seen = people.subject[model.was_trained_on(people) & people.subject.map(self.split).isin(self.folds)]
        if len(seen):
            raise RefusalError(
                f"{model.folder} was trained on {seen.nunique()} subjects that this study would test it on: "
                f"{first_few(seen.unique())}. Give them the fold {TRAINING} with --splits, or leave out "
                "--pretrained, and the study pretrains in each fold."
            )

    def keep_unit_of(self, model: Model) -> None:
        """Store a pretrained model's unit of pace, which later reports need when they are not given it."""
        unit = {"year": model.year, "reference": model.heads.reference if model.heads else ""}
        write_json(self.out / FOLDS / f"{pretrained_name(model)}.json", unit)

    def model(self, fold: str, method: str) -> Model | None:
        """Load a method's model, if there is one. A pretrained one is kept only as the final model."""
        if method.startswith(PRETRAINED) and method != self.lead:
            return None
        folder = self.out / MODEL if method.startswith(PRETRAINED) else self.place(fold, method).run
        return Model.load(folder) if (folder / WEIGHTS).exists() else None

    def _own_unit(self, fold: str, method: str) -> Unit:
        if not method.startswith(PRETRAINED):
            return Unit(self.place(fold, method).model().year, "")
        path = self.out / FOLDS / f"{method}.json"
        return Unit(**json.loads(path.read_bytes())) if path.exists() else Unit(None, "")

    def year(self, fold: str, method: str) -> float | None:
        """Return how far an encoder's z0 moves in its own typical year, or None if it has no ageing axis."""
        return self._own_unit(fold, method).year

    def final_unit(self, method: str) -> Unit:
        """Return the final model's unit: the reference group's year if it clearly ages, or else its own."""
        place, unit = self.place(EVERYONE, method), self._own_unit(EVERYONE, method)
        is_pretrained = method.startswith(PRETRAINED)
        if unit.year is None or self.age is None or not self.age.target.reference:
            return unit
        pace = paces(self.cohort.scans, self.cohort.pairs, place.z()[:, 0], 1.0).set_index("subject").pace
        side = self.split[pace.index]
        # A pretrained encoder never saw the test subjects. One trained here moves its training subjects
        # further than new ones, for whom a year is 1, so the reference is measured against all of them.
        pace = pace[side.isin(self.folds) if is_pretrained else side != VALIDATION]
        examples, reference = self.age.examples, self.age.target.reference
        of_reference = typical_pace(pace[pace.index.isin(examples.subject[examples.counts])])
        of_all = 1.0 if is_pretrained else typical_pace(pace)
        return Unit(of_reference / of_all, reference) if of_reference and of_all else unit

    def plan(self, tasks: Sequence[Task], methods: Sequence[str], finetune: bool) -> str:
        """Return the lines that a study prints before it starts."""
        settings, sizes = self.settings, self.split.value_counts()
        tuning = f" Fine-tuning epochs: up to {settings.finetune_epochs}." if finetune else ""
        lines = [
            "Plan:",
            f"{len(self.split)} subjects, {len(self.cohort.scans)} scans, {len(self.cohort.pairs)} pairs.",
            f"Split: {sizes[VALIDATION]} subjects validate, and each fold tests "
            f"{', '.join(str(sizes[fold]) for fold in self.folds)}.",
            f"Methods: {', '.join(methods) or 'none'}. Controls: {', '.join(CONTROLS)}.",
            f"Pretraining epochs: {settings['epochs']}, in batches of {settings['batch_size']}.{tuning}",
        ]
        if searched := [name for name in methods if name in method_names() and settings.candidates(name)]:
            pilots = f"{len(settings.candidates(searched[0]))} pilot runs, 1/{PILOT_SHARE} as long"
            lines.append(f"Search: {pilots}, for each of {', '.join(searched)}.")
        for task in tasks:
            rows = task.examples[task.examples.counts]
            if task.is_label:
                counts = zip(rows.groupby("y").subject.nunique(), task.target.classes, strict=True)
                who = ", ".join(f"{count} {name}" for count, name in counts) + " subjects"
            elif task.is_survival:
                who = f"{len(rows)} subjects, of whom {rows.event.sum():g} convert"
            else:
                who = f"{rows.subject.nunique()} subjects, from {rows.y.min():g} to {rows.y.max():g}"
            lines.append(
                " ".join(
                    [f"Target {task.target}: {who}.", *task.notes, lopsided_sites(task, self.cohort)]
                ).strip()
            )
        return "\n  ".join(lines)
