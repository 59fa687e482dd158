"""Timing work on the device that a benchmark runs on."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def in_turn(works: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Return each work's median seconds, after a round to warm up. Taking turns cancels a machine's drift."""
    times = [[_seconds(work) for work in works] for _ in range(rounds + 1)]
    return [statistics.median(each) for each in zip(*times[1:], strict=True)]
