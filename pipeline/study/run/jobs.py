"""A study's work as jobs, one for each method and fold. What a job has left is read off its files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ...model import Model
from ..plan.design import Design, pretrained_name
from ..plan.folder import EVERYONE, FINETUNED, FROZEN, MODEL, PRETRAINED, UNTRAINED, VOXELS, Place
from ..plan.splits import sides_of
from ..plan.tasks import Task


class Job(NamedTuple):
    """What to do in one `place`.

    Attributes:
        images: the path of each of the cohort's scans.
        tasks: each with its examples' sides.
        training: overrides of the train config, or None where there is no pretraining.
        model: the folder of the encoder: the job's own run, or a pretrained model.
        finetune_epochs: 0 for frozen heads alone.
        forecast, forecast_images: the cohort's `forecast_digest` and `forecast_images`.
    """

    place: Place
    images: list[str]
    tasks: list[tuple[Task, pd.Series]]
    training: dict[str, Any] | None
    model: Path
    finetune_epochs: int
    seed: int
    forecast: str
    forecast_images: dict[Any, str]

    @property
    def lacks_z(self) -> bool:
        """Whether its encoder has yet to embed the cohort, or the volumes of a forecast."""
        files = self.place.embeddings, self.place.forecast_embeddings(self.forecast)
        return self.place.method != VOXELS and not all(path.exists() for path in files)

    def missing_heads(self) -> list[tuple[Task, pd.Series, str]]:
        """Return the heads that are still to be trained: the task, its sides, and the kind of encoder."""
        encoders = [FROZEN, FINETUNED] if self.finetune_epochs else [FROZEN]
        return [
            (task, sides, encoder)
            for encoder in encoders
            for task, sides in self.tasks
            if not self.place.head(task, encoder).exists()
        ]

    def steps_left(self) -> int:
        """Count the work to do: a step for each epoch, of pretraining or fine-tuning, frozen head and z."""
        steps = sum(self.finetune_epochs if kind == FINETUNED else 1 for *_, kind in self.missing_heads())
        if self.training and self.place.method != UNTRAINED and not self.place.embeddings.exists():
            log = self.place.run / "metrics.csv"
            epochs_done = len(log.read_bytes().splitlines()) - 1 if log.exists() else 0
            steps += max(self.training["epochs"] - epochs_done, 0)
        return steps + int(self.lacks_z)


def jobs_of(
    design: Design, tasks: Sequence[Task], methods: Sequence[str], pretrained: Model | None, finetune: bool
) -> list[Job]:
    """Return a job for the final model, for each method and fold, and for the controls."""
    cohort, settings = design.cohort, design.settings
    images, forecast_images = cohort.scans.image.tolist(), cohort.forecast_images.to_dict()
    sided = {fold: [(task, sides_of(task, design.split, fold)) for task in tasks] for fold in design.folds}
    asked = list(methods) if pretrained is None else [*methods, pretrained_name(pretrained)]

    def job(fold: str, method: str) -> Job:
        place = design.place(fold, method)
        training, model = None, place.run
        if method.startswith(PRETRAINED):
            # An earlier command's pretrained encoder is kept only in the final model.
            model = pretrained.folder if pretrained and method in asked else design.out / MODEL
        elif method != VOXELS:
            training = settings.for_method(method)
        return Job(
            place,
            images,
            sided.get(fold, []) if method in (*asked, UNTRAINED, VOXELS) else [],
            training,
            model.absolute(),
            settings.finetune_epochs if finetune and method in asked else 0,
            settings["seed"],
            cohort.forecast_digest,
            forecast_images,
        )

    lead = [] if design.lead is None else [design.lead]
    names = dict.fromkeys([*asked, *lead, UNTRAINED, VOXELS])
    return [job(EVERYONE, name) for name in lead] + [job(f, name) for name in names for f in design.folds]
