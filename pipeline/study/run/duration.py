"""Telling how long a study will take, from a short trial of each method where it will run."""

import heapq
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ....models import ClusterBatchSampler, encode
from ...cohort import write_table
from ...dataset import VolumeSet
from ...errors import RefusalError
from ...model import Model
from ...runtime import Cluster, WorkerLostError, Workers, logger, refusing_out_of_memory
from ...train import train
from ..plan.folder import FINETUNED, SCRATCH
from ..plan.settings import Settings
from ..plan.splits import TEST
from .jobs import Job
from .schedule import MEMORY_REMEDY
from .work import Machine, quietly_on

FEWEST_PASSES = 20_000
"""A study that trains on fewer scans than this, counted once an epoch, is not worth a trial."""
TRIAL_PAIRS, TRIAL_SUBJECTS, TRIAL_SCANS = 12, 2, 8
PARTED_BY_CLUSTERS = 0.25
"""How far batches by cluster go from holding all of a subject's pairs to sharing no scan among them."""
ENCODINGS_PER_RUN = 4
"""Reading the scans, fitting the axis and embedding cost about as much as encoding the cohort so often."""
SCANS_PER_ANATOMY_STEP = 9
"""A step of learning anatomy costs about as much as fine-tuning on so many."""


class Costs(NamedTuple):
    """The seconds that one scan takes in an epoch of pretraining, in one of fine-tuning, and to encode."""

    pretraining: float
    finetuning: float
    encoding: float


def passes_left(job: Job, settings: Settings) -> Costs:
    """Count the scans that a job has yet to take through each kind of work, if no fine-tuning stops early."""
    pretraining, runs = 0.0, int(job.lacks_z)
    if epochs := job.epochs_left():
        pairs, scans = len(job.pairs), _scans_in(job.pairs)
        parted: float = 1 - min(settings["batch_size"] / pairs, 1)
        if settings.method(job.place.method).sampler is ClusterBatchSampler:
            parted *= PARTED_BY_CLUSTERS
        pretraining, runs = epochs * (scans + parted * (2 * pairs - scans)), max(len(job.candidates), 1)
    tuned = [task.examples[sides != TEST] for task, sides, kind in job.missing_heads() if kind == FINETUNED]
    finetuning = job.finetune_epochs * sum(map(_scans_in, tuned)) + _anatomy_left(job, settings)
    return Costs(pretraining, finetuning, runs * ENCODINGS_PER_RUN * len(job.images))


def _anatomy_left(job: Job, settings: Settings) -> float:
    """Count the first stage, as scans of fine-tuning. One job of the fold does it, and the others wait."""
    is_left = job.epochs_left() and job.learns_anatomy and not any(job.place.anatomy.glob("*.pt"))
    if not is_left or not settings.method(job.place.method).may_learn_start:
        return 0
    return settings["anatomy_steps"] * SCANS_PER_ANATOMY_STEP


def _scans_in(examples: pd.DataFrame) -> int:
    return len(np.unique(examples.filter(["first", "second"])))


def _trial_table(job: Job, pairs: int) -> pd.DataFrame:
    """Return the rows of the fold's first subjects: enough to train on so many pairs, and two to validate."""
    table = pd.read_csv(job.place.table, dtype=str, keep_default_na=False)
    table = table[table.subject.isin(job.pairs.subject)]
    place, subjects = pd.factorize(table.subject)
    counts = job.pairs.subject.value_counts()[subjects]
    wanted = max(int((counts.cumsum() < pairs).sum()) + 1, TRIAL_SUBJECTS)
    training = min(wanted, len(subjects) - TRIAL_SUBJECTS)
    return table.assign(validation=(place >= training).astype(int))[place < training + TRIAL_SUBJECTS]


def time_trial(job: Job, machine: Machine, settings: Settings) -> Costs:
    """Train a job's method on a few of its subjects, in a folder that is thrown away."""
    training = {**(job.training or settings.for_method(SCRATCH)), "epochs": 3, "val_column": "validation"}
    training["anatomy_steps"] = 0
    table = _trial_table(job, TRIAL_PAIRS if machine.device.type == "cpu" else settings["batch_size"])
    with quietly_on(machine.threads), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_table(table, folder / "cohort.csv")
        train(folder / "cohort.csv", folder / "run", training)
        epoch = pd.read_csv(folder / "run/metrics.csv").seconds.min()
        encoder = Model.load(folder / "run").encoder.to(machine.device)
        images = VolumeSet.of(folder / "cohort.csv").read(range(TRIAL_SCANS)).to(machine.device)

        def step() -> None:
            loss = encoder(images).square().mean()
            loss.backward()
            loss.item()  # It waits for a GPU.

        seconds = []
        for work in (step, step, partial(encode, encoder, images.__getitem__, range(TRIAL_SCANS))):
            start = time.perf_counter()
            work()
            seconds.append((time.perf_counter() - start) / TRIAL_SCANS)
    return Costs(epoch / (table.validation == 0).sum(), *seconds[1:])


def finishing_time(seconds: Sequence[float], workers: int) -> float:
    """Return when the last job ends, if each goes in its turn to the first worker that is free."""
    free_at = [0.0] * workers
    for each in seconds:
        heapq.heapreplace(free_at, free_at[0] + each)
    return max(free_at)


def announce_duration(
    jobs: Sequence[Job], pool: Workers | Cluster, machine: Machine, settings: Settings
) -> None:
    """Say how long the jobs that are left will take."""
    passes = [passes_left(job, settings) for job in jobs]
    if sum(each.pretraining + each.finetuning for each in passes) < FEWEST_PASSES:
        return
    # Of each method its first job, which for the final model's has the most subjects.
    tried = {job.place.method: job for job in reversed(jobs) if job.epochs_left()} or {"": jobs[0]}
    logger.info("Timing a few steps, to tell how long the study will take.")
    trials = {name: pool.submit(time_trial, job, machine, settings) for name, job in tried.items()}
    try:
        with refusing_out_of_memory(MEMORY_REMEDY):
            costs = {name: trial.result() for name, trial in trials.items()}
    except (RefusalError, WorkerLostError) as error:
        logger.info(f"That failed, so the study starts without an estimate: {error}")
        return
    typical = np.median([*costs.values()], axis=0)
    seconds = [
        float(np.dot(left, costs.get(job.place.method, typical)))
        for job, left in zip(jobs, passes, strict=True)
    ]
    hours = finishing_time(seconds, pool.size) / 3600
    span = f"{hours:.1f} hours" if hours >= 1.5 else f"{max(60 * hours, 2):.0f} minutes"
    logger.info(
        f"The study will take about {span}, and less if fine-tuning stops early. It may be stopped, and goes "
        "on when run again. --epochs, --folds, --methods and --frozen-only shorten it."
    )
