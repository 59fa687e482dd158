"""Timing work on the device that a benchmark runs on, and printing it as rows of one Markdown table."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HEADER = "| Work | lne, a second | Baseline | Baseline, a second | Ratio |\n|---|---|---|---|---|"


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def in_turn(works: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Return each work's median seconds, after a round to warm up. Taking turns cancels a machine's drift."""
    times = [[seconds_of(work) for work in works] for _ in range(rounds + 1)]
    return [statistics.median(each) for each in zip(*times[1:], strict=True)]


def show(work: str, rate: float, baselines: dict[str, float]) -> None:
    """Print a row under `HEADER` for each baseline's rate."""
    for name, theirs in baselines.items():
        print(
            f"| {work} | {_rounded(rate)} | {name} | {_rounded(theirs)} | {rate / theirs:.1f}× |", flush=True
        )


def _rounded(rate: float) -> str:
    return f"{rate:.3g}" if rate < 100 else f"{rate:.0f}"
