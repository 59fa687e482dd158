"""Sharing the machine among a study's jobs, saying how long they will take, and running them."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import loky
import numpy as np
import pandas as pd
import torch

from ....models import VOLUME_SHAPE, Autoencoder, ClusterBatchSampler, Decoder, Encoder
from ...errors import RefusalError
from ...runtime import (
    SECONDS_BETWEEN_LINES,
    Cluster,
    WorkerLostError,
    Workers,
    available_bytes,
    logger,
    refusing_out_of_memory,
    time_left,
)
from ...train import BYTES_PER_VOLUME, GIB, PAIRS_SHOWN, RESCANS, RESCANS_PER_SCAN, STEP_BYTES_PER_SCAN
from ..plan.cohort import StudyCohort
from ..plan.folder import FINETUNED, VOXELS
from ..plan.settings import Settings
from ..plan.splits import TRAINING, VALIDATION
from .work import Job, Machine, run_job, using

BYTES_PER_PROCESS = 2 * GIB
CLUSTER_CACHE_GB = 2
TIMED_SCANS = 8
# In scans encoded: starting and ending a run, and training a frozen head.
RUN_OVERHEAD, HEAD_OVERHEAD = 150, 30
MEMORY_REMEDY = "Run it again with more free memory, fewer --workers or a lower cache_gb."


class Rates(NamedTuple):
    """Seconds for one scan: to encode it, and in a training step without and with the decoder."""

    encode: float
    encoder_step: float
    autoencoder_step: float


def share_machine(settings: Settings, scans: int, workers: int | None) -> tuple[int, Machine]:
    """Return how many jobs run at once, by default one a core or one on a GPU, and what each may use."""
    free, cores = available_bytes(), loky.cpu_count()
    needed = BYTES_PER_PROCESS + min(2 * settings["batch_size"], scans) * STEP_BYTES_PER_SCAN["cpu"]
    fitting = free // (needed + min(scans * BYTES_PER_VOLUME, 2 * GIB))
    workers = workers or (max(1, min(cores, fitting)) if settings.device.type == "cpu" else 1)
    cache_gb = settings.values.get("cache_gb")
    cache_gb = max(0.75 * (free / workers - needed) / GIB, 0) if cache_gb is None else cache_gb
    return workers, Machine(settings.device, max(cores // workers, 1), cache_gb)


def pool_for(
    settings: Settings, scans: int, out: Path, workers: int | None, scheduler: str | None
) -> tuple[Workers | Cluster, Machine]:
    """On a cluster, each of Dask's threads runs one job on one core."""
    if scheduler is not None:
        return Cluster(scheduler, out, workers), Machine(
            settings.device, 1, settings.values.get("cache_gb", CLUSTER_CACHE_GB)
        )
    size, machine = share_machine(settings, scans, workers)
    return Workers(size), machine


def measure_rates(machine: Machine) -> Rates:
    def seconds(step: Callable[[], torch.Tensor]) -> float:
        for _ in range(2):
            start = time.perf_counter()
            step().sum().item()
        return (time.perf_counter() - start) / TIMED_SCANS

    def trained(loss: torch.Tensor) -> torch.Tensor:
        loss.sum().backward()
        return loss

    with using(machine):
        network = Autoencoder(Encoder(), Decoder()).to(machine.device)
        images = torch.randn(TIMED_SCANS, *VOLUME_SHAPE, device=machine.device)
        steps = (
            seconds(lambda: trained(network.encoder(images))),
            seconds(lambda: trained(network(images).error)),
        )
        with torch.no_grad():
            return Rates(seconds(lambda: network.eval().encoder(images)), *steps)


class Cost:
    """The seconds that a job still needs, judged from the files that it has written."""

    def __init__(
        self, job: Job, cohort: StudyCohort, split: pd.Series, settings: Settings, rates: Rates
    ) -> None:
        self.job, self.rates, self.epochs, self.epoch = job, rates, 0, 0.0
        self.ending = rates.encode * len(job.images) * (job.place.method != VOXELS)
        if job.training is None:
            return
        method, folds = settings.method(job.place.method), cohort.scans.subject.map(split).to_numpy()
        ends = cohort.pairs[["first", "second"]].to_numpy()
        validating = len(np.unique(ends[folds[ends[:, 0]] == VALIDATION]))
        ends = ends[~np.isin(folds[ends[:, 0]], [job.place.fold, VALIDATION])]
        # A batch encodes each scan once, and one by cluster holds whole subjects.
        batch = ends if method.sampler is ClusterBatchSampler else np.random.default_rng(0).permutation(ends)
        scans = len(np.unique(batch[: settings["batch_size"]])) * max(len(ends) // settings["batch_size"], 1)
        step = rates.autoencoder_step if hasattr(method.network, "decoder") else rates.encoder_step
        step = (step if method.learns else rates.encode) + rates.encode * hasattr(method.network, "target")
        encoded = validating + len(np.unique(ends[:, 0])) * method.clusters
        self.epochs = settings["epochs"] if method.learns else 1
        self.epoch = scans * step + encoded * rates.encode
        self.ending += rates.encode * (RUN_OVERHEAD + min(len(ends), PAIRS_SHOWN) + validating)
        if method.ageing_axis:
            trained = len(np.unique(ends))
            self.ending += rates.encode * (trained + min(RESCANS_PER_SCAN * trained, RESCANS))

    def left(self) -> float:
        job, seconds = self.job, 0.0
        if not job.place.embeddings.exists():
            log = job.place.run / "metrics.csv"
            done = len(log.read_bytes().splitlines()) - 1 if log.exists() else 0
            seconds += max(self.epochs - done, 0) * self.epoch + self.ending
        for task, sides, kind in job.missing():
            training, validation = (
                len(np.unique(task.examples[sides == side].filter(["first", "second"])))
                for side in (TRAINING, VALIDATION)
            )
            epoch = training * self.rates.encoder_step + validation * self.rates.encode
            tuning = job.finetune_epochs * epoch + len(sides) * self.rates.encode
            seconds += tuning if kind == FINETUNED else HEAD_OVERHEAD * self.rates.encode
        return seconds


def run_jobs(
    jobs: Sequence[Job],
    cohort: StudyCohort,
    split: pd.Series,
    settings: Settings,
    pool: Workers | Cluster,
    machine: Machine,
) -> dict[str, str]:
    """Print a time estimate and run what is not done. Return the jobs that failed, each with the cause."""
    waiting = [job for job in jobs if not job.is_done]
    if len(waiting) < len(jobs):
        logger.info(f"Reusing {len(jobs) - len(waiting)} of {len(jobs)} jobs, which are finished.")
    if not waiting:
        return {}
    failures, busy = {}, min(pool.size, len(waiting))
    timings = [pool.submit(measure_rates, machine) for _ in range(busy)]
    try:
        with refusing_out_of_memory(MEMORY_REMEDY):
            rates = Rates(*np.mean([timing.result() for timing in timings], 0))
    except WorkerLostError as error:
        raise RefusalError(f"A trial step failed: {error}. {MEMORY_REMEDY}") from error
    costs = [Cost(job, cohort, split, settings, rates) for job in waiting]
    total = sum(cost.left() for cost in costs)
    estimate = timedelta(minutes=math.ceil(max(total / busy, *(cost.left() for cost in costs)) / 60))
    logger.info(
        f"Estimated time: about {estimate}, less if fine-tuning stops early. "
        f"{len(waiting)} jobs, {busy} at a time, on {machine.device}."
    )
    start, running = time.monotonic(), {pool.submit(run_job, cost.job, machine): cost for cost in costs}
    while running:
        news = ""
        for future in wait(running, SECONDS_BETWEEN_LINES, FIRST_COMPLETED).done:
            place = running.pop(future).job.place
            name = f"{place.method} in fold {place.fold}"
            try:
                with refusing_out_of_memory(MEMORY_REMEDY):
                    future.result()
                news += f" Finished {name}."
            except (RefusalError, WorkerLostError) as error:
                lost = isinstance(error, WorkerLostError)
                failures[name] = f"{error}. {MEMORY_REMEDY}" if lost else str(error)
                news += f" Failed: {name}: {failures[name]}"
        left = sum(cost.left() for cost in running.values())
        expected = time_left(time.monotonic() - start, total - left, left) if left < total else estimate
        logger.info(f"Jobs: {len(waiting) - len(running)}/{len(waiting)}, {expected} left.{news}")
    return failures
