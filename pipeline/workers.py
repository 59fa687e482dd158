"""Running one job a subject on every core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

import joblib
import torch
from threadpoolctl import threadpool_limits

from .errors import RefusalError
from .memory import available_bytes
from .progress import tracked

T = TypeVar("T")
BYTES_PER_WORKER = 3 * 2**30


def _on_one_thread(job: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    """Sums then run in one order, so a result does not depend on the number of workers."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            return job(*arguments)
    finally:
        torch.set_num_threads(threads)


def run_all(
    job: Callable[..., T], tasks: Sequence[tuple[Any, ...]], workers: int | None, description: str
) -> Iterator[T]:
    """Yield `job(*task)` for each task, in order. By default there is a worker a core, memory allowing."""
    workers = workers or min(joblib.cpu_count(), available_bytes() // BYTES_PER_WORKER)
    parallel = joblib.Parallel(max(1, min(workers, len(tasks))), return_as="generator", batch_size=1)
    results = parallel(joblib.delayed(_on_one_thread)(job, task) for task in tasks)
    try:
        yield from tracked(results, len(tasks), description)
    except BrokenProcessPool as error:
        raise RefusalError(
            "A worker was killed, most likely for want of memory. Finished subjects are kept: "
            "run the command again with fewer --workers."
        ) from error
