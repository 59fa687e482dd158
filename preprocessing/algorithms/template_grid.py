"""Resampling a registered scan or mask to the grid that volumes are stored on."""

import numpy as np

from ..template import GRID_SHAPE, grid_affine
from .sampling import grid_points, low_pass, resample, sample

RESOLUTION = 4.0
"""The full width at half maximum, in millimetres, that a scan is blurred to before it is sampled."""


def onto_grid(voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Low-pass `voxels`, whose `affine` leads to MNI space, and sample them on the template grid."""
    smooth, affine = low_pass(voxels.astype(np.float32, copy=False), affine, RESOLUTION)
    points = grid_points(GRID_SHAPE, grid_affine())
    volume = sample(smooth, affine, points)
    # The spline is slow, and two thirds of the grid are empty.
    volume[volume != 0] = sample(smooth, affine, points[volume != 0], order=3)
    # A cubic spline rings beside an edge; no value may leave the input's range.
    return np.clip(volume, min(voxels.min(), 0), max(voxels.max(), 0), dtype=np.float32)


def mask_onto_grid(mask: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Return the voxels of the template grid that are more than half inside `mask`."""
    return resample(*low_pass(mask, affine, RESOLUTION), GRID_SHAPE, grid_affine()) > 0.5
