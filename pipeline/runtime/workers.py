"""Running jobs on every core, each in a process of its own that may die without harm to the others."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count
from pkgutil import resolve_name
from typing import Any, Self, TypeVar

import loky
import psutil

from ..errors import RefusalError
from .imports import pause_collector, resume_collector
from .memory import available_bytes
from .progress import tracked

T = TypeVar("T")
BYTES_PER_WORKER = 3 * 2**30
IDLE_SECONDS = 60
POLL_SECONDS = 0.1
"""How often a job checks that its command is still there."""
# On one thread sums run in one order, so a result does not depend on the number of workers.
_ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    ),
    "1",
)
# Starting a process costs seconds of imports, so one that has finished waits here for the next job.
_idle: list[loky.ProcessPoolExecutor] = []
_idle_lock = threading.Lock()
# loky restarts a process between two jobs once its caches have grown. No work is lost, so that is no news.
warnings.filterwarnings("ignore", "A worker was restarted", module="loky")


class WorkerLostError(Exception):
    """A job's process crashed, was killed, or ran past its time."""


def _end_with(parent: int) -> None:
    """Leave Ctrl-C to the parent, and if it is killed, end this process and its children."""

    def watch(process: psutil.Process) -> None:
        with suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(POLL_SECONDS)
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, args=[psutil.Process(parent)], daemon=True).start()


def _start(parent: int) -> None:
    _end_with(parent)
    pause_collector()  # Until the first job has been unpickled, which imports what it needs.


def _call(job: Callable[..., T], *arguments: Any) -> T:
    resume_collector()
    return job(*arguments)


def _process() -> loky.ProcessPoolExecutor:
    with _idle_lock:
        if _idle:
            return _idle.pop()
    # loky takes 300 MB of growth for a leak and restarts the process, but one large scan needs that much.
    env = _ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": str(BYTES_PER_WORKER // 2)}
    return loky.ProcessPoolExecutor(
        1, timeout=IDLE_SECONDS, initializer=_start, initargs=[os.getpid()], env=env
    )


def warm_up(function: str) -> None:
    """Have a process import and call `module:function` while the caller does its own imports."""
    process = _process()
    with suppress(loky.BrokenProcessPool):  # It died while it waited.
        process.submit(_call_by_name, function)
        with _idle_lock:
            _idle.append(process)


def _call_by_name(function: str) -> None:
    _call(resolve_name(function))


class Workers:
    """Runs `size` jobs at a time. By default that is one a core, memory allowing. Paths must be absolute."""

    def __init__(self, size: int | None) -> None:
        self.size = size or max(1, min(loky.cpu_count(), available_bytes() // BYTES_PER_WORKER))
        self._threads = ThreadPoolExecutor(self.size)
        # One more than the processes, so that they stay busy while a leader writes its results.
        self._leaders = ThreadPoolExecutor(self.size + 1)
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Cancel the jobs that wait, and kill those that run."""
        self._closed = True
        self._leaders.shutdown(wait=False, cancel_futures=True)
        self._threads.shutdown(cancel_futures=True)
        self._leaders.shutdown()

    def lead(self, job: Callable[["Workers"], T]) -> Future[T]:
        """Queue `job(self)` on a thread of this process, for a job that submits several steps in turn."""
        return self._leaders.submit(job, self)

    def submit(self, job: Callable[..., T], *arguments: Any, seconds: float = float("inf")) -> Future[T]:
        """Queue `job(*arguments)`. Its future raises `WorkerLostError` if it dies, or runs over `seconds`."""
        if self._closed:
            raise CancelledError
        return self._threads.submit(self._run, job, arguments, seconds)

    def _run(self, job: Callable[..., T], arguments: tuple[Any, ...], seconds: float) -> T:
        process = _process()
        try:
            future = process.submit(_call, job, *arguments)
        except loky.BrokenProcessPool:  # It died while it waited, which is not this job's fault.
            return self._run(job, arguments, seconds)
        # Waits are counted, not read off a clock, so time spent suspended is not held against a job.
        for waited in count(1):
            if wait([future], timeout=POLL_SECONDS).done:
                break
            if self._closed or waited * POLL_SECONDS >= seconds:
                process.shutdown(kill_workers=True)
                if self._closed:
                    raise CancelledError
                raise WorkerLostError(f"its worker was stopped after {seconds / 60:g} minutes")
        if isinstance(future.exception(), loky.BrokenProcessPool):
            raise WorkerLostError("its worker crashed or was killed, perhaps for want of memory")
        with _idle_lock:
            _idle.append(process)
        if self._closed:
            raise CancelledError
        return future.result()


def run_all(
    job: Callable[..., T], tasks: Sequence[tuple[Any, ...]], workers: int | None, description: str
) -> Iterator[T]:
    """Yield `job(*task)` for each task, in order."""
    with Workers(workers) as pool:
        futures = [pool.submit(job, *task) for task in tasks]
        try:
            yield from tracked((future.result() for future in futures), len(tasks), description)
        except WorkerLostError as error:
            raise RefusalError(
                f"{description} stopped: {error}. Finished work is kept: run it again with fewer --workers."
            ) from error
