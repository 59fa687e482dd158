"""A study's work as jobs, one for each method and fold. What a job has left is read off its files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ...dataset import VolumeSet, modality_of, size_of
from ...model import Model
from ...train import can_learn_anatomy
from ..plan.design import Design, pretrained_name
from ..plan.folder import (
    CONTROLS,
    DEFAULT,
    EVERYONE,
    FINETUNED,
    FROZEN,
    MODEL,
    MORPHOMETRY,
    PRETRAINED,
    RANDOM,
    SCRATCH,
    VOXELS,
    Place,
)
from ..plan.settings import PILOT_SHARE
from ..plan.sites import Sites
from ..plan.splits import VALIDATION, sides_of
from ..plan.tasks import Task


class Job(NamedTuple):
    """What to do in one `place`.

    Attributes:
        images, fingerprints: the path and the hash of each of the cohort's scans.
        levels: the modality's `histogram_levels`.
        unseen: the volumes whose paces need an interval, with their rows of the cohort's scans as the index.
        pairs: those of the fold's training subjects, each with its `subject`.
        tasks: each with its examples' sides.
        has_heads: False if the tasks serve only the search.
        training: overrides of the train config, or None where there is no pretraining.
        candidates: the settings that the search tries.
        model: the folder of the encoder: the job's own run, or a pretrained model.
        finetune_epochs: 0 for frozen heads alone.
        learns_anatomy: whether the volumes allow that stage of training.
        forecast, forecast_images: the cohort's `forecast_digest` and `forecast_images`.
    """

    place: Place
    images: list[str]
    fingerprints: list[str]
    levels: Sequence[float]
    unseen: VolumeSet | None
    pairs: pd.DataFrame
    sites: Sites
    tasks: list[tuple[Task, pd.Series]]
    has_heads: bool
    training: dict[str, Any] | None
    candidates: list[dict[str, Any]]
    model: Path
    finetune_epochs: int
    learns_anatomy: bool
    seed: int
    forecast: str
    forecast_images: dict[Any, str]

    @property
    def lacks_z(self) -> bool:
        """Whether it has yet to embed the cohort, or the volumes of a forecast."""
        files = self.place.embeddings, self.place.forecast_embeddings(self.forecast)
        return not all(path.exists() for path in files)

    @property
    def lacks_noise(self) -> bool:
        """Whether it has yet to find how far a rescan would move the `unseen` scans."""
        return self.unseen is not None and not self.place.noise.exists()

    def missing_heads(self) -> list[tuple[Task, pd.Series, str]]:
        """Return the heads that are still to be trained: the task, its sides, and the kind of encoder."""
        encoders = [FROZEN, FINETUNED] if self.finetune_epochs else [FROZEN]
        return [
            (task, sides, encoder)
            for encoder in encoders
            for task, sides in self.tasks
            if self.has_heads and not self.place.head(task, encoder).exists()
        ]

    def epochs_left(self) -> int:
        """Count the epochs of pretraining that are still to run, those of the search among them."""
        place = self.place
        if not self.training or place.method in (SCRATCH, *CONTROLS) or place.is_pretrained:
            return 0
        epochs, runs = self.training["epochs"], [place.run]
        if self.candidates and not place.run.exists():
            epochs += (len(self.candidates) - 1) * (epochs // PILOT_SHARE)
            runs = [place.pilot(number) for number in range(len(self.candidates))]
        return max(epochs - sum(map(_epochs_done, runs)), 0)

    def steps_left(self) -> int:
        """Count the work to do: a step for each epoch, of pretraining or fine-tuning, frozen head and z."""
        steps = sum(self.finetune_epochs if kind == FINETUNED else 1 for *_, kind in self.missing_heads())
        return steps + self.epochs_left() + int(self.lacks_z or self.lacks_noise)


def _epochs_done(run: Path) -> int:
    try:
        return len((run / "metrics.csv").read_bytes().splitlines()) - 1
    except FileNotFoundError:
        return 0


def jobs_of(
    design: Design, tasks: Sequence[Task], methods: Sequence[str], pretrained: Model | None, finetune: bool
) -> list[Job]:
    """Return a job for the final model, for each method and fold, and for the controls."""
    cohort, settings, folds = design.cohort, design.settings, [*design.folds, EVERYONE]
    images, forecast_images = cohort.scans.image.tolist(), cohort.forecast_images.to_dict()
    pairs = cohort.pairs.assign(subject=cohort.scans.subject[cohort.pairs["first"]].to_numpy())
    training_pairs = {
        fold: pairs[~pairs.subject.map(design.split).isin([fold, VALIDATION])] for fold in folds
    }
    sites = {fold: Sites.of(cohort, design.split, fold) for fold in folds}
    sided = {fold: [task.for_fitting(sides_of(task, design.split, fold)) for task in tasks] for fold in folds}
    asked = list(methods) if pretrained is None else [*methods, pretrained_name(pretrained)]
    controls = [SCRATCH, RANDOM, VOXELS]

    def job(fold: str, method: str) -> Job:
        place = design.place(fold, method)
        training, model = None, place.run
        if method.startswith(PRETRAINED):
            # An earlier command's pretrained encoder is kept only in the final model.
            model = pretrained.folder if pretrained and method in asked else design.out / MODEL
        elif method not in (MORPHOMETRY, VOXELS):
            training = settings.for_method(method)
        unseen = None
        if fold != EVERYONE and method in (DEFAULT, design.lead or SCRATCH):
            scans = cohort.scans[cohort.scans.subject.map(design.measured_in) == fold]
            unseen = VolumeSet(scans, cohort.recipe, scans[["subject", "session"]], cohort.change)
        return Job(
            place,
            images,
            cohort.fingerprints,
            modality_of(cohort.recipe).histogram_levels,
            unseen,
            training_pairs[fold],
            sites[fold],
            sided[fold],
            fold != EVERYONE and method in (*asked, *controls),
            training,
            settings.candidates(method) if training else [],
            model.absolute(),
            settings.finetune_epochs if finetune and method in asked else 0,
            can_learn_anatomy(modality_of(cohort.recipe), size_of(cohort.recipe)),
            settings["seed"],
            "" if method == VOXELS else cohort.forecast_digest,
            forecast_images,
        )

    lead = [] if design.lead is None else [design.lead]
    names = dict.fromkeys([*asked, *lead, *controls])
    jobs = [job(EVERYONE, name) for name in lead] + [job(f, name) for name in names for f in design.folds]
    return [*jobs, job(EVERYONE, MORPHOMETRY)]
