"""A study as it is laid out before any work: its cohort, tasks, split and budget."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ...bundle import WEIGHTS
from ...cohort import DIGEST_COLUMNS, PAIRING_COLUMNS, first_few, write_table
from ...errors import RefusalError
from ...model import Model, paces, read_encoder, typical_pace
from ...store import file_digest, write_json
from ..run.work import Job
from .cohort import StudyCohort
from .folder import CONTROLS, EVERYONE, FOLDS, MODEL, PRETRAINED, UNTRAINED, VOXELS, Place, stored_methods
from .settings import Settings
from .splits import TRAINING, VALIDATION, folds_of, sides_of
from .targets import Task


def pretrained_name(model: Model) -> str:
    return PRETRAINED + model.digest[:8]


def final_method(out: Path, methods: Sequence[str], model: Model | None) -> str | None:
    """Return the final model's method: the first that was asked for and learns, or else the pretrained one.

    A command that only adds other methods to a study leaves its final model's method as it is.
    """
    wanted = [name for name in methods if name != UNTRAINED]
    wanted += [] if model is None else [pretrained_name(model)]
    shipped = file_digest(out / MODEL / WEIGHTS)
    for place in (Place(out, EVERYONE, name) for name in stored_methods(out) if shipped):
        is_shipped = place.method == PRETRAINED + shipped[:8] or file_digest(place.run / WEIGHTS) == shipped
        if is_shipped and place.method not in (*wanted, UNTRAINED):
            return place.method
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
        return folds_of(self.split)

    def place(self, fold: str, method: str) -> Place:
        return Place(self.out, fold, method)

    def write_fold_tables(self) -> None:
        scans = self.cohort.scans.filter([*PAIRING_COLUMNS, "image", "age", "simulated", *DIGEST_COLUMNS])
        scans = scans[["subject", "session", "image", *scans.columns.drop(["subject", "session", "image"])]]
        own = scans.subject.map(self.split)
        for fold in [*self.folds, EVERYONE]:
            table = scans.assign(validation=(own == VALIDATION).astype(int))[own != fold]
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

    def year(self, fold: str, method: str) -> float | None:
        """Return how far an encoder's z0 moves in a typical year, or None if it has no ageing axis."""
        return self.unit(fold, method).year

    def unit(self, fold: str, method: str) -> Unit:
        """Return the reference group's year if it clearly ages, and else the encoder's own."""
        place, is_pretrained = self.place(fold, method), method.startswith(PRETRAINED)
        if not is_pretrained:
            unit = Unit(1.0 if read_encoder(place.run / WEIGHTS).axis.is_fitted else None, "")
        elif (path := self.out / FOLDS / f"{method}.json").exists():
            unit = Unit(**json.loads(path.read_bytes()))
        else:
            unit = Unit(None, "")
        if unit.year is None or self.age is None or not self.age.target.reference:
            return unit
        own = paces(self.cohort.scans, self.cohort.pairs, place.z()[:, 0], 1.0).set_index("subject").pace
        side = self.split[own.index]
        # A pretrained encoder never saw the test subjects. Ours moves those that it was fitted to further
        # than new ones, for whom a year is 1, so the reference is measured against all of those.
        own = own[side.isin(self.folds) if is_pretrained else ~side.isin([fold, VALIDATION])]
        theirs = typical_pace(own[own.index.isin(self.age.examples.subject[self.age.examples.counts])])
        everyones = 1.0 if is_pretrained else typical_pace(own)
        return Unit(theirs / everyones, self.age.target.reference) if theirs and everyones else unit

    def jobs(
        self, tasks: Sequence[Task], methods: Sequence[str], model: Model | None, finetune: bool
    ) -> list[Job]:
        """Return a job for the final model, for each method and fold, and for the controls."""
        cohort, epochs = self.cohort, self.settings.finetune_epochs if finetune else 0
        images, forecast_images = cohort.scans.image.tolist(), cohort.forecast_images.to_dict()
        sided = {fold: [(task, sides_of(task, self.split, fold)) for task in tasks] for fold in self.folds}
        given = [*methods, *([] if model is None else [pretrained_name(model)])]

        def job(fold: str, name: str) -> Job:
            is_pretrained, weights = name.startswith(PRETRAINED), None
            if is_pretrained:
                weights = (
                    model.weights if model and name in given else self.out / MODEL / WEIGHTS
                ).absolute()
            return Job(
                self.place(fold, name),
                images,
                sided.get(fold, []) if name in (*given, UNTRAINED, VOXELS) else [],
                None if is_pretrained or name == VOXELS else self.settings.for_method(name),
                weights,
                epochs if name in given else 0,
                self.settings["seed"],
                cohort.forecast_digest,
                forecast_images,
            )

        lead = [] if self.lead is None else [self.lead]
        names = dict.fromkeys([*given, *lead, UNTRAINED, VOXELS])
        return [job(EVERYONE, name) for name in lead] + [job(f, name) for name in names for f in self.folds]

    def plan(self, tasks: Sequence[Task], methods: Sequence[str], finetune: bool) -> str:
        settings, sizes = self.settings, self.split.value_counts()
        tuning = f" Fine-tuning epochs: up to {settings.finetune_epochs}." * finetune
        lines = [
            f"{len(self.split)} subjects, {len(self.cohort.scans)} scans, {len(self.cohort.pairs)} pairs.",
            f"Split: {sizes[VALIDATION]} subjects validate, and each fold tests "
            f"{', '.join(str(sizes[fold]) for fold in self.folds)}.",
            f"Methods: {', '.join(methods) or 'none'}. Controls: {', '.join(CONTROLS)}.",
            f"Pretraining epochs: {settings['epochs']}, in batches of {settings['batch_size']}.{tuning}",
        ]
        for task in tasks:
            counted = task.examples[task.examples.counts]
            classes = [
                f"{counted.subject[counted.y == n].nunique()} {c}" for n, c in enumerate(task.target.classes)
            ]
            who = " and ".join(classes) or counted.subject.nunique()
            values = f", from {counted.y.min():g} to {counted.y.max():g}" * (not task.is_label)
            lines.append(" ".join([f"Target {task.target}: {who} subjects{values}.", *task.notes]))
        return "\n  ".join(["Plan:", *lines])
