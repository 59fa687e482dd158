"""Timing work in a process of its own, and showing it beside its baseline."""

import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def seconds(work: Callable[[], object], repeats: int) -> float:
    """Return the median time of `work`, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def _with_memory(measure: Callable[..., float], *arguments: object) -> tuple[float, float]:
    return measure(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def alone(measure: Callable[..., float], *arguments: object) -> tuple[float, float]:
    """Return a rate and the peak resident GB, from a fresh process whose allocator has no past."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_memory, measure, *arguments).result()


def show(name: str, result: tuple[float, float], baseline: tuple[float, float]) -> None:
    print(
        f"{name:44}{result[0]:8.1f} a second {result[0] / baseline[0]:6.1f}× {result[1]:6.1f} GB", flush=True
    )
