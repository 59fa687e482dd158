"""Where the heavy steps run. They take arrays and return arrays on any device.

A GPU gives the CPU's results but for rounding: none of its products is in TF32 or half precision.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import ParamSpec, TypeVar, cast

import numpy as np
import torch

P = ParamSpec("P")
T = TypeVar("T")
CPU = torch.device("cpu")
_GPU: ContextVar[torch.device | None] = ContextVar("gpu", default=None)


@contextmanager
def computing_on(device: str | torch.device) -> Iterator[None]:
    """Run this thread's preprocessing on a CUDA device until the block ends. Any other means the CPU.

    That is denoising, deepbet's networks, smoothing, resampling and the fit of the deformation.

    Example:
        >>> with computing_on("cuda" if torch.cuda.is_available() else "cpu"):
        ...     pass  # Call the transforms here.
    """
    device = torch.device(device)
    token = _GPU.set(device if device.type == "cuda" else None)
    try:
        yield
    finally:
        _GPU.reset(token)


def current_gpu() -> torch.device | None:
    """Return the GPU that `computing_on` chose, if any."""
    return _GPU.get()


def on_device(values: np.ndarray | torch.Tensor) -> torch.Tensor:
    """Return a tensor where the work is done. On the CPU it shares the memory of `values`."""
    return torch.as_tensor(values).to(current_gpu() or CPU)


def for_products(values: np.ndarray | torch.Tensor) -> torch.Tensor:
    """Return `on_device(values)`, on a GPU in float64, whose matrix products no setting can round."""
    return on_device(values).double() if current_gpu() else on_device(values)


def cached_on_cpu(function: Callable[P, T]) -> Callable[P, T]:
    """Cache a function of the template. It runs on the CPU, whichever device happens to ask first."""
    return cast(Callable[P, T], cache(computing_on(CPU)(function)))
