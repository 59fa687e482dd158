"""How a scanner shows in a volume. A trained encoder hides that, so it is read from the voxels."""

import numpy as np
import torch
from torch.nn import functional

from ...models import signal_of
from ..dataset import VolumeSet

LEVELS = (0.1, 0.25, 0.45, 0.7, 0.9, 1.05, 1.2, 1.3)
"""From the meninges to white matter, where typical tissue is 1."""
PARTS = (1, 2, 4)
"""Left with right, back and front, and four slabs from below."""


def appearances(volumes: VolumeSet) -> np.ndarray:
    """Return (N, 64): how much of each part of each volume is brighter than each of the `LEVELS`.

    Contrast, bias field, stripping and the field of view move these much more than anatomy does.
    """
    levels, rows = torch.tensor(LEVELS).view(-1, 1, 1, 1), np.zeros((len(volumes.scans), 64))
    for row in range(len(rows)):
        brighter = torch.sigmoid(20 * (signal_of(volumes.read([row])[0])[:, ::2] - levels))
        rows[row] = functional.adaptive_avg_pool3d(brighter, PARTS).flatten()
    return rows
