"""What the encoder learns from: new anatomies, each on two simulated scanners and at a second visit."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .cubes import Draws, slope
from .scanners import on_another_day, scanned
from .tissue import Anatomy, tissue_amounts


class Examples(NamedTuple):
    """B heads, each seen three times.

    Attributes:
        volumes: (B, 3, 64, 64, 64), z-scored: on a first scanner, on a second, and on the first again, a
            little older or younger.
        amounts: (B, 2, ...), the `tissue_amounts` at the first visit and at the other.
    """

    volumes: Tensor
    amounts: Tensor

    def mirrored(self) -> "Examples":
        """Return the same with left and right swapped, which costs far less than new examples."""
        return Examples(self.volumes.flip(-3), self.amounts.flip(-3))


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
    shape += along(slope(heads.white, 2**2), 3, 0.6) + draws.normal(3, 1, 1, 1)
    ageing = along(walls, 8, 0.25) + along(surface, 0.7, 0.3) + draws.displacement(6, 0.1, 0.5)
    first, later = heads.displaced(shape), heads.displaced(shape + ageing)

    earlier_scan, later_scan = (
        scanned(visit, Draws(count, size, scanner_seed, device), draws) for visit in (first, later)
    )
    later_scan = on_another_day(later_scan, Draws(count, size, day_seed, device))
    signals = torch.stack([earlier_scan, scanned(first, draws, draws), later_scan], 1)
    amounts = torch.stack([tissue_amounts(first), tissue_amounts(later)], 1)
    return Examples(functional.instance_norm(signals), amounts)
