"""A study as it is laid out before any work: its cohort, tasks, split and budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...models.methods import method_names
from ..cohort import write_table
from ..cohort.content import DIGEST_COLUMNS
from ..cohort.findings import some
from ..cohort.pairs import PAIRING_COLUMNS
from ..errors import RefusalError
from ..folder import file_digest
from ..model import TrainedModel
from ..train.split import trained_on
from .cohort import Cohort
from .folder import CONTROLS, EVERYONE, PRETRAINED, UNTRAINED, VOXELS, Place
from .settings import Settings
from .splits import TRAINING, VALIDATION, folds_of, sides_of
from .targets import Task
from .work import Job


def pretrained_name(model: TrainedModel) -> str:
    return PRETRAINED + file_digest(model.weights)[:8]


@dataclass(frozen=True)
class Design:
    """`origin` says how the split was made, as words for the report."""

    out: Path
    cohort: Cohort
    split: pd.Series
    settings: Settings
    origin: str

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

    def require_unseen(self, model: TrainedModel) -> None:
        """Refuse a model of other volumes than these, or one that trained on a subject who is tested."""
        model.require_recipe(self.cohort.recipe)
        people = self.cohort.people
        seen = people.subject[trained_on(people, model) & people.subject.map(self.split).isin(self.folds)]
        if len(seen):
            raise RefusalError(
                f"{model.folder} was trained on {seen.nunique()} subjects that this study would test it on: "
                f"{some(seen.unique())}. Give them the fold {TRAINING} with --splits, or leave out "
                "--pretrained, and the study pretrains in each fold."
            )

    def lead(self, methods: Sequence[str], model: TrainedModel | None) -> str | None:
        """Return the final model's method: the first that was asked for, now or before, or else `model`."""
        known = [m for m in method_names() if m in methods or self.place(EVERYONE, m).embeddings.exists()]
        return known[0] if known else pretrained_name(model) if model else None

    def jobs(
        self, tasks: Sequence[Task], methods: Sequence[str], model: TrainedModel | None, finetune: bool
    ) -> list[Job]:
        """Return a job for the final model, for each method and fold, and for the controls."""
        images, seed = self.cohort.scans.image.tolist(), self.settings["seed"]
        sided = {fold: [(task, sides_of(task, self.split, fold)) for task in tasks] for fold in self.folds}
        epochs = self.settings.finetune_epochs * finetune
        wanted: list[tuple[str, dict | None, Path | None, int]] = [
            (name, self.settings.for_method(name), None, epochs * (name in methods))
            for name in dict.fromkeys([*methods, UNTRAINED])
        ]
        if model is not None:
            wanted.append((pretrained_name(model), None, model.weights.absolute(), epochs))
        lead = self.lead(methods, model)
        final = [
            Job(self.place(EVERYONE, name), images, [], training, weights, 0, seed)
            for name, training, weights, _ in wanted
            if name == lead
        ]
        return final + [
            Job(self.place(fold, name), images, sided[fold], training, weights, tuning, seed)
            for name, training, weights, tuning in [*wanted, (VOXELS, None, None, 0)]
            for fold in self.folds
        ]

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
