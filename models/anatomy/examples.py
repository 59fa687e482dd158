"""What the encoder learns from: new anatomies, each on two simulated scanners and at a second visit."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .cubes import Draws, slope
from .scanners import SIZE, distortion, on_another_day, scanned
from .tissue import Anatomy, log_volumes, tissue_amounts

TYPICAL_CHANGE = (0.045, 0.005)
"""The spread of the second visits' change in `log_volumes`."""


class Examples(NamedTuple):
    """B heads, each seen three times.

    Attributes:
        volumes: (3 B, 1, 64, 64, 64), z-scored: all on their first scanner, then on their second, and then
            on the first again, a little older or younger.
        amounts: (B, T), their `tissue_amounts`.
        change: (B, 2), of `log_volumes` at that visit, in units of `TYPICAL_CHANGE`.
    """

    volumes: Tensor
    amounts: Tensor
    change: Tensor


def examples(heads: Anatomy, rng: np.random.Generator) -> Examples:
    """Give each head another shape, cortex and ventricles, and scan it."""
    (count, size, *_), device = heads.signal.shape, heads.signal.device
    own_seed, scanner_seed, day_seed = rng.integers(2**31, size=3).tolist()
    draws = Draws(count, size, own_seed, device)

    def along(direction: Tensor, most: float, unevenness: float) -> Tensor:
        return direction * (most * (draws.between(-1, 1) + unevenness * draws.field()))[:, None]

    # A displacement up a map's slope makes that map's region grow.
    surface, walls = slope(heads.tissue, 2**2), slope(heads.ventricles, 5**2)
    shape = draws.displacement(8, 0, 1.5) + along(surface, 4.4, 0.55) + along(walls, 36, 0)
    shape += along(slope(heads.white, 2**2), 3, 0.6)
    ageing = along(walls, 8, 0.25) + along(surface, 0.7, 0.3) + draws.displacement(6, 0.1, 0.5)
    on_first = shape + distortion(draws)
    first, second, later = map(heads.displaced, (on_first, shape + distortion(draws), on_first + ageing))

    earlier_scan, later_scan = (
        scanned(visit, Draws(count, size, scanner_seed, device), draws) for visit in (first, later)
    )
    later_scan = on_another_day(later_scan, Draws(count, SIZE, day_seed, device))
    signals = torch.cat([earlier_scan, scanned(second, draws, draws), later_scan])
    amounts = tissue_amounts(Anatomy(*((a + b) / 2 for a, b in zip(first, second, strict=True))))
    change = (log_volumes(later) - log_volumes(first)) / signals.new_tensor(TYPICAL_CHANGE)
    return Examples(functional.instance_norm(signals[:, None]), amounts.flatten(1), change)
