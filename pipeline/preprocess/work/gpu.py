"""Running a worker's step on a GPU that it shares with the other workers."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import torch

from ....preprocessing import computing_on
from ...runtime import is_gpu_unavailable, logger

T = TypeVar("T")


def run_on(device: str | None, step: Callable[..., T], *arguments: Any) -> T:
    """Return `step(*arguments)`, computed on `device`. None is this worker's first GPU, if it has one.

    A step for which the GPU has no room is done on the CPU, so that any number of workers can share it.
    """
    place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if place.type == "cuda":
        try:
            with computing_on(place):
                return step(*arguments)
        except RuntimeError as error:
            if not is_gpu_unavailable(error):
                raise
            _say_once("The GPU is full or cannot be used, so a worker does some of its scans on the CPU.")
        finally:
            torch.cuda.empty_cache()
    return step(*arguments)


@cache
def _say_once(message: str) -> None:
    logger.info(message)
