"""The subject's own space, in which visits are compared: upright like the template, in true millimetres."""

from functools import cache

import numpy as np

from ..algorithms.sampling import centred_affine, grid_points
from ..template import GRID_CENTRE

SPACING = 2.0
SHAPE = (92, 112, 96)
AFFINE = centred_affine(SHAPE, SPACING, GRID_CENTRE)
COARSE = (slice(None, None, 2),) * 3
"""Every other voxel. Heads are blurred to 4 mm there, so for a regression those say as much as all."""
COARSE_AFFINE = AFFINE @ np.diag([2, 2, 2, 1])


@cache
def space_points() -> np.ndarray:
    """Return every voxel's position in millimetres, as (X, Y, Z, 3)."""
    return grid_points(SHAPE, AFFINE)
