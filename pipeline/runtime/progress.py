"""Progress on stderr: a live bar on a terminal, a line now and then in a log."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

from rich.progress import track

from .log import console, logger

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 30


def time_left(seconds: float, done: float, remaining: float) -> timedelta:
    """Return how long the `remaining` steps will take, if `done` of them took so many `seconds`."""
    return timedelta(seconds=round(seconds / done * remaining))


def tracked(items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield `items`, showing how many are done and the time left."""
    if console.is_terminal:
        yield from track(items, description, total, console=console)
        return
    start = shown = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - shown > SECONDS_BETWEEN_LINES or done == total:
            logger.info(f"{description}: {done}/{total}, {time_left(now - start, done, total - done)} left")
            shown = now
