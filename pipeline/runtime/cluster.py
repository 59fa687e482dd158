"""Running jobs on a Dask cluster whose workers see the same files as the command."""

import multiprocessing
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self, TypeVar

from ..errors import RefusalError
from .extras import require_extra
from .log import logger
from .workers import POLL_SECONDS, WorkerLostError, Workers

T = TypeVar("T")
CONNECT_SECONDS = 20


@contextmanager
def _stopping_when_unwanted(workers: Workers) -> Iterator[None]:
    """Stop `workers` if the command that asked for this Dask task ends, since its folder is then unlocked.

    When a client closes or its connection breaks, Dask marks its running tasks cancelled but lets them run.
    """
    from distributed import get_worker

    worker, finished = get_worker(), threading.Event()
    task = worker.state.tasks[worker.get_current_task()]

    def watch() -> None:
        while not finished.wait(POLL_SECONDS):
            if task.state == "cancelled" or worker.status.name in ("closing", "closed"):
                workers.stop()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _on_worker(lead: Callable[[Workers], T], out: Path, expected: str) -> T:
    if not any(out.glob("*")):
        raise RefusalError(f"A Dask worker cannot see {out}. Put the data and OUT on a shared file system.")
    if (found := version("lne-mri")) != expected:
        raise RefusalError(f"A Dask worker has lne {found}, and this command {expected}. Install the same.")
    # Dask starts its workers as daemons, which Python lets have no children. Its own setting for that must be
    # given where the user starts the cluster. Our processes end with their parent anyway.
    multiprocessing.current_process().daemon = False
    with Workers(1) as own, _stopping_when_unwanted(own):
        return lead(own)


def _one_job(job: Callable[..., T], arguments: tuple[Any, ...], workers: Workers) -> T:
    return workers.submit(job, *arguments).result()


class Cluster:
    """Stands in for `Workers`. Each of Dask's threads hands its work to a process of ours, so that results,
    timeouts and crashes are as they are locally. Dask gives the task of a worker that dies to another.
    """

    def __init__(self, address: str, out: Path, workers: int | None) -> None:
        require_extra("cluster", "--scheduler")
        if workers is not None:
            raise RefusalError("The cluster decides how many workers there are. Leave out --workers.")
        from distributed import Client

        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise RefusalError(
                f"No Dask scheduler answers at {address} ({error}). Start it first."
            ) from error
        if not self._client.nthreads():
            logger.info(f"Waiting for a worker to join {address}.")
            self._client.wait_for_workers(1)
        self.size: int = sum(self._client.nthreads().values())
        self._out, self._executor = out.absolute(), self._client.get_executor(pure=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Cancel the jobs that wait, and have those that run killed. The cluster stays up."""
        self._client.close()

    def lead(self, job: Callable[[Workers], T]) -> Future[T]:
        """Queue `job(workers)` on a Dask worker, so that what it passes between its steps stays there."""
        from distributed import KilledWorker

        result: Future[T] = Future()

        def finish(done: Future[T]) -> None:
            if done.cancelled():
                result.set_exception(RefusalError("The Dask scheduler has gone. Run the command again."))
            elif isinstance(error := done.exception(), KilledWorker):
                result.set_exception(WorkerLostError("it killed one Dask worker after another"))
            elif error is not None:
                result.set_exception(error)
            else:
                result.set_result(done.result())

        self._executor.submit(_on_worker, job, self._out, version("lne-mri")).add_done_callback(finish)
        return result

    def submit(self, job: Callable[..., T], *arguments: Any) -> Future[T]:
        """Queue `job(*arguments)` on the cluster."""
        return self.lead(partial(_one_job, job, arguments))


def workers_at(scheduler: str | None, out: Path, workers: int | None) -> Workers | Cluster:
    """Return the Dask cluster at the address `scheduler`, whose workers must see `out`, or local ones."""
    return Workers(workers) if scheduler is None else Cluster(scheduler, out, workers)
