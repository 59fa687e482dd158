"""A head as the simulator knows it: an image, and where its tissue and fluid are."""

from dataclasses import dataclass

import numpy as np

FIELD_SPACING = 2.0


@dataclass(frozen=True)
class Head:
    """An image whose typical brain tissue is 1, and three fractional maps on one RAS grid of 2 mm.

    `fluid` is what lies inside the skull and is neither tissue nor ventricle.
    """

    voxels: np.ndarray
    affine: np.ndarray
    ventricles: np.ndarray
    tissue: np.ndarray
    fluid: np.ndarray
    map_affine: np.ndarray
