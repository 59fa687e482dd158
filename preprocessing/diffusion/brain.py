"""Finding the brain in a diffusion series that has no T1-weighted scan."""

import numpy as np
from dipy.segment.threshold import otsu
from nibabel.affines import voxel_sizes
from scipy import ndimage

from ..algorithms.sampling import blur
from ..errors import UnusableScanError

BRIDGE_MM = 5.0
"""Eyes and scalp hang on the brain by less than twice this."""
HOLLOW_MM = 12.0


def within(mask: np.ndarray, affine: np.ndarray, millimetres: float) -> np.ndarray:
    """Return the voxels at most so far from `mask`."""
    return ndimage.distance_transform_edt(~mask, voxel_sizes(affine)) <= millimetres


def brain_of(b0: np.ndarray, weighted: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Return the brain by Otsu's threshold. Fluid is bright in the `b0`, and scalp dark in the `weighted`."""
    both = blur(np.sqrt(b0 * weighted), affine, 1.5)
    if both.min() == both.max():
        raise UnusableScanError("the series is empty: its volumes are constant")
    # Above the brain's median the shading of a coil, not tissue, makes the differences.
    both = np.minimum(both, np.median(both[both > otsu(both)]))
    threshold = otsu(both)
    rough = both > threshold
    labels, count = ndimage.label(~within(~rough, affine, BRIDGE_MM))
    if count == 0:
        raise UnusableScanError("no brain was found in the series")
    core = labels == 1 + np.argmax(np.bincount(labels.ravel())[1:])
    brain = rough & within(core, affine, 1.5 * BRIDGE_MM)
    # Iron darkens the deep nuclei, and far from the coil the brainstem is dark too.
    hollows = ~within(~within(brain, affine, HOLLOW_MM), affine, HOLLOW_MM) & (both > threshold / 2)
    return ndimage.binary_fill_holes(brain | hollows)
