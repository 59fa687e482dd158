"""A head as the simulator knows it: an image, and where its tissue and fluid are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ...preprocessing import resample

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

    @cached_property
    def grey(self) -> np.ndarray:
        """The share of grey matter on the maps' grid, as the image's brightness suggests it."""
        brightness = resample(self.voxels, self.affine, self.tissue.shape, self.map_affine)
        # Dividing by the surroundings takes the head's own bias field out.
        around = [ndimage.gaussian_filter(each * self.tissue, 10) for each in (brightness, 1)]
        relative = brightness * around[1] / (around[0] + 1e-6)
        grey_level, white_level = np.percentile(relative[self.tissue > 0.99], [15, 85])
        # A voxel that is part ventricle and part white matter is as bright as grey matter, and holds none.
        lining = ndimage.maximum_filter(self.ventricles, 3)
        return self.tissue * np.interp(relative, [grey_level, white_level], [1, 0]) * (1 - lining)
