"""Running one job: a method in a fold, from pretraining to its heads. Each piece is kept as it ends."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ....models import Encoder, encode
from ...dataset import read_volume
from ...errors import RefusalError
from ...model import Model, read_tensors, write_tensors
from ...runtime import console
from ...store import replacing
from ...train import BYTES_PER_VOLUME, GIB, train, voxel_ratio
from ..plan.folder import FROZEN, MORPHOMETRY, VOXELS
from ..plan.splits import TRAINING
from ..plan.tasks import Task
from .controls import voxel_control, voxel_positions
from .heads import HeadTrainer, Read, inputs_of
from .jobs import Job
from .linear import relative_loss
from .morphometry import regional_volumes
from .search import chosen_settings


class Machine(NamedTuple):
    """One worker's share of the machine."""

    device: torch.device
    threads: int
    cache_gb: float


def run_job(job: Job, machine: Machine) -> None:
    """Pretrain, embed the cohort and train the heads, as far as the job's folder lacks them."""
    place = job.place
    cached = lru_cache(int(machine.cache_gb * GIB / BYTES_PER_VOLUME / voxel_ratio(job.images[0])))(
        read_volume
    )

    def read(scans: np.ndarray) -> torch.Tensor:
        return torch.stack([cached(job.images[scan]) for scan in scans])

    def read_for_forecast(scans: np.ndarray) -> torch.Tensor:
        return torch.stack([cached(job.forecast_images.get(scan, job.images[scan])) for scan in scans])

    def reader(task: Task) -> Read:
        return read_for_forecast if task.is_forecast else read

    def encoder() -> Encoder:
        return Model.load(job.model).encoder.to(machine.device)

    def measure(read: Read, scans: np.ndarray) -> np.ndarray:
        if place.method == MORPHOMETRY:
            return regional_volumes(job.levels, read, scans)
        return encode(encoder(), read, scans).numpy()

    def pilot_loss(model: Model) -> float:
        with _deterministic():
            loss = _probe_loss(model.encoder.to(machine.device), job, reader)
        # Training has a cache of its own, of the same size. A finished run's stays in its engine's cycles.
        cached.cache_clear()
        gc.collect()
        return loss

    with quietly_on(machine.threads):
        if job.training is not None and not place.is_pretrained:
            settings = {"cache_gb": machine.cache_gb} | job.training
            settings |= {"val_column": "validation", "anatomy_cache": str(place.anatomy)}
            train(
                place.table,
                place.run,
                settings | chosen_settings(place, settings, job.candidates, pilot_loss),
            )
            gc.collect()
        with _deterministic():
            if place.method == VOXELS and job.lacks_z:
                _save_z(voxel_positions(job.pairs, len(job.images), read), place.embeddings)
            if not place.embeddings.exists():
                _save_z(_cohort_z(job, partial(measure, read)), place.embeddings)
            if job.lacks_z:
                z, rows = np.array(place.z()), np.array(list(job.forecast_images))
                z[rows] = measure(read_for_forecast, rows)
                _save_z(z, place.forecast_embeddings(job.forecast))
            if job.lacks_noise:
                _save_noise(job)
            for task, sides, kind in job.missing_heads():
                if place.method == VOXELS:
                    result = {"predicted": torch.tensor(voxel_control(task, sides, reader(task), job.sites))}
                else:
                    z = np.array(place.z(task))
                    trainer, shifts = HeadTrainer(task, sides, job.seed), torch.tensor(job.sites.shifts(z))
                    if kind == FROZEN:
                        result = trainer.frozen(torch.tensor(z) - shifts)
                    else:
                        frozen = read_tensors(place.head(task, FROZEN))
                        result = trainer.finetuned(
                            encoder(), frozen, reader(task), shifts, job.finetune_epochs
                        )
                write_tensors(result, place.head(task, kind))


def _cohort_z(job: Job, measure: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return z of every scan. Only the volumes that the last wave lacked are measured."""
    known: dict[str, np.ndarray] = {}
    if job.place.earlier_embeddings.exists():
        with np.load(job.place.earlier_embeddings) as earlier:
            known = dict(zip(earlier["fingerprints"].tolist(), earlier["z"], strict=True))
    if len(new := np.flatnonzero([each not in known for each in job.fingerprints])):
        known |= {job.fingerprints[scan]: z for scan, z in zip(new, measure(new), strict=True)}
    return np.stack([known[each] for each in job.fingerprints])


def _save_noise(job: Job) -> None:
    model, noise = Model.load(job.model), np.full(len(job.images), np.nan)
    if job.unseen is not None and model.year is not None:
        scans = job.unseen.scans
        noise[scans.index] = model.position_noise(replace(job.unseen, scans=scans.reset_index(drop=True)))
    with replacing(job.place.noise) as temporary:
        np.save(temporary, noise)


def _probe_loss(encoder: Encoder, job: Job, reader: Callable[[Task], Read]) -> float:
    """Return the tasks' mean `relative_loss` of a linear head on z. It reads the training subjects alone."""
    losses = []
    for task, sides in job.tasks:
        examples = task.examples[sides == TRAINING]
        inputs = inputs_of(examples, partial(encode, encoder, reader(task))).flatten(1).double().numpy()
        losses.append(relative_loss(inputs, examples.assign(unit=examples.person), task.is_label))
    return float(np.mean(losses))


def _deterministic() -> AbstractContextManager[None]:
    return torch.backends.cudnn.flags(enabled=True, deterministic=True)


@contextmanager
def quietly_on(threads: int) -> Iterator[None]:
    """Take this many threads and print nothing, then leave the process as other jobs expect it."""
    threads_before, was_quiet = torch.get_num_threads(), console.quiet
    torch.set_num_threads(threads)
    console.quiet = True
    try:
        with threadpool_limits(threads):
            yield
    finally:
        torch.set_num_threads(threads_before)
        console.quiet = was_quiet


def _save_z(z: np.ndarray, path: Path) -> None:
    if not np.isfinite(z).all():
        raise RefusalError("Its encoder gives z that are not finite.")
    with replacing(path) as temporary:
        np.save(temporary, z)
