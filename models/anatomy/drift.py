"""How a trained network's features still move when a scan was stripped before, for a head to ignore."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .cubes import smoothed
from .tissue import signal_of

DIRECTIONS = 128
STRIPPING_WEIGHT = 1.5
"""A simulated stripping moves the features only in part as a real one does, so it counts for more."""


def stripped(volumes: Tensor) -> Tensor:
    """Return z-scored volumes (B, 1, 64, 64, 64) with less of the fluid and meninges at their outline."""
    signal = signal_of(volumes[:, 0])
    outline = (5 * (1 - smoothed((6 * signal).clamp(0, 1), 4**2))).clamp(0, 1)
    return functional.instance_norm((signal - 0.6 * outline * (1 - signal / 1.1).relu()).relu()[:, None])


@torch.no_grad()
def moves_by_stripping(measure: Callable[[Tensor], Tensor], volumes: Tensor) -> Tensor:
    """Return the weighted change (B, D) of what is measured, when the volumes are `stripped`."""
    return STRIPPING_WEIGHT * (measure(stripped(volumes)) - measure(volumes)).flatten(1)


def drift_of(moves: Tensor) -> Tensor:
    """Summarise moves (N, D) as (DIRECTIONS, D), in which no row is one person's.

    For the weights w of a head, ‖drift · w‖² is the mean square of how far its output moves.
    """
    _, lengths, directions = torch.linalg.svd(moves.cpu() / len(moves) ** 0.5, full_matrices=False)
    return functional.pad(lengths[:, None] * directions, (0, 0, 0, DIRECTIONS - len(lengths)))
