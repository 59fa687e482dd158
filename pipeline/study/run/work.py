"""One worker's job: a method in a fold, from pretraining to its heads. Each piece is kept as it ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from monai.networks.utils import eval_mode
from threadpoolctl import threadpool_limits

from ....models import SCANS_AT_ONCE, Encoder
from ...bundle import WEIGHTS
from ...dataset import read_volume
from ...errors import RefusalError
from ...model import read_encoder, read_tensors, write_tensors
from ...runtime import console
from ...store import replacing
from ...train import BYTES_PER_VOLUME, GIB, train
from ..plan.folder import FINETUNED, FROZEN, VOXELS, Place
from ..plan.targets import Task
from .controls import voxels
from .heads import Fitting


class Machine(NamedTuple):
    """One worker's share of the machine."""

    device: torch.device
    threads: int
    cache_gb: float


class Job(NamedTuple):
    """What to do in one `place`.

    Attributes:
        tasks: each with its examples' sides.
        training: overrides of the train config, or None where there is no pretraining.
        pretrained: the weights to use in its stead.
        finetune_epochs: 0 for frozen heads alone.
        forecast, forecast_images: the cohort's `forecast_digest` and `forecast_images`.
    """

    place: Place
    images: list[str]
    tasks: list[tuple[Task, pd.Series]]
    training: dict[str, Any] | None
    pretrained: Path | None
    finetune_epochs: int
    seed: int
    forecast: str
    forecast_images: dict[Any, str]

    @property
    def is_done(self) -> bool:
        return not self.missing() and (self.place.method == VOXELS or self.is_embedded)

    @property
    def is_embedded(self) -> bool:
        return self.place.embeddings.exists() and self.place.forecast_embeddings(self.forecast).exists()

    def missing(self) -> list[tuple[Task, pd.Series, str]]:
        """Return the heads that are still to be trained, each with its kind of encoder."""
        kinds = [FROZEN, *[FINETUNED] * bool(self.finetune_epochs)]
        heads = [(task, sides, kind) for kind in kinds for task, sides in self.tasks]
        return [
            (task, sides, kind) for task, sides, kind in heads if not self.place.head(task, kind).exists()
        ]


@contextmanager
def using(machine: Machine) -> Iterator[None]:
    """Take this many threads, quietly, and leave the process as other jobs expect it."""
    before = torch.get_num_threads(), console.quiet
    torch.set_num_threads(machine.threads)
    console.quiet = True
    try:
        with threadpool_limits(machine.threads):
            yield
    finally:
        torch.set_num_threads(before[0])
        console.quiet = before[1]


def run_job(job: Job, machine: Machine) -> None:
    place = job.place
    cached = lru_cache(int(machine.cache_gb * GIB / BYTES_PER_VOLUME))(read_volume)

    def read(scans: np.ndarray) -> torch.Tensor:
        return torch.stack([cached(job.images[scan]) for scan in scans])

    def read_for_forecast(scans: np.ndarray) -> torch.Tensor:
        return torch.stack([cached(job.forecast_images.get(scan, job.images[scan])) for scan in scans])

    with using(machine):
        if job.training is not None and not place.embeddings.exists():
            cache = {"cache_gb": machine.cache_gb}
            train(place.table, place.run, cache | job.training | {"val_column": "validation"})
        with torch.backends.cudnn.flags(enabled=True, deterministic=True):
            if place.method != VOXELS and not place.embeddings.exists():
                _save(_encoded(_encoder(job, machine), read, np.arange(len(job.images))), place.embeddings)
            if place.method != VOXELS and not job.is_embedded:
                z, rows = np.array(place.z()), np.array([*job.forecast_images])
                z[rows] = _encoded(_encoder(job, machine), read_for_forecast, rows)
                _save(z, place.forecast_embeddings(job.forecast))
            for task, sides, kind in job.missing():
                reader = read_for_forecast if task.is_forecast else read
                write_tensors(_head(job, machine, task, sides, kind, reader), place.head(task, kind))


def _encoder(job: Job, machine: Machine) -> Encoder:
    return read_encoder(job.pretrained or job.place.run / WEIGHTS).to(machine.device)


def _encoded(encoder: Encoder, read: Callable[[np.ndarray], torch.Tensor], scans: np.ndarray) -> np.ndarray:
    device = next(encoder.parameters()).device
    with eval_mode(encoder):
        parts = np.split(scans, range(SCANS_AT_ONCE, len(scans), SCANS_AT_ONCE))
        z = torch.cat([encoder(read(part).to(device)).cpu() for part in parts])
    if not z.isfinite().all():
        raise RefusalError("Its encoder gives z that are not finite.")
    return z.numpy()


def _save(z: np.ndarray, path: Path) -> None:
    with replacing(path) as partial:
        np.save(partial, z)


def _head(
    job: Job,
    machine: Machine,
    task: Task,
    sides: pd.Series,
    kind: str,
    read: Callable[[np.ndarray], torch.Tensor],
) -> dict[str, Any]:
    if job.place.method == VOXELS:
        return {"predicted": torch.tensor(voxels(task, sides, read))}
    fitting = Fitting(task, sides, job.seed)
    if kind == FROZEN:
        return fitting.frozen(torch.tensor(job.place.z(task)))
    frozen = read_tensors(job.place.head(task, FROZEN))
    return fitting.finetuned(_encoder(job, machine), frozen, read, job.finetune_epochs)
