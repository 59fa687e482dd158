"""Finding the brain in a diffusion series that has no T1-weighted scan."""

import numpy as np
from dipy.segment.threshold import otsu
from scipy import ndimage

from ..algorithms.masks import dilate, erode
from ..algorithms.sampling import blur
from ..errors import UnusableScanError

BRIDGE_MM = 5.0
"""An erosion by this much cuts the eyes and scalp off the brain."""
HOLLOW_MM = 12.0
"""Dark hollows up to this radius are closed."""


def otsu_brain_mask(b0: np.ndarray, weighted: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Return the brain by Otsu's threshold. Fluid is bright in the `b0`, and scalp dark in the `weighted`."""
    combined = blur(np.sqrt(b0 * weighted), affine, 1.5)
    if combined.min() == combined.max():
        raise UnusableScanError("the series is empty: its volumes are constant")
    # Above the brain's median the bias field, not tissue, makes the differences.
    combined = np.minimum(combined, np.median(combined[combined > otsu(combined)]))
    threshold = otsu(combined)
    rough = combined > threshold
    labels, count = ndimage.label(erode(rough, affine, BRIDGE_MM))
    if count == 0:
        raise UnusableScanError("no brain was found in the series")
    core = labels == 1 + np.argmax(np.bincount(labels.ravel())[1:])
    brain = rough & dilate(core, affine, 1.5 * BRIDGE_MM)
    # Iron darkens the deep nuclei, and far from the coil the brainstem is dark too.
    hollows = erode(dilate(brain, affine, HOLLOW_MM), affine, HOLLOW_MM) & (combined > threshold / 2)
    return ndimage.binary_fill_holes(brain | hollows)
