"""What is particular to a map of fractional anisotropy (FA): its scale, its outline, and how to tell one."""

import numpy as np
from scipy import ndimage
from torch import Tensor

from .algorithms.masks import erode, millilitres
from .errors import UnusableScanError

MAX_FA = 1.5**0.5
"""What FA reaches where a tool leaves a tensor's negative eigenvalues in."""
MAX_BRAIN_ML = 2250
MAX_MEDIAN_TO_PEAK = 0.48
"""A brain's median over its 99th percentile. In FA little is bright; in a T1w scan most is."""
MIN_TAIL = 1.4
"""From the upper quartile to the 99th percentile, in quartile ranges. No rescaling changes it."""
RIM_MM = 6
FA_GAIN, FA_BACKGROUND = 8.0, -0.5
"""They give a volume of FA about the mean and the spread of a z-scored one."""
FA_RESCAN_ERROR = 0.008
"""The coefficient of variation of white matter's mean FA between two sessions on one scanner. It is the
lowest that Vollmar et al. found in any region (NeuroImage 51:1384, 2010), and their highest was 0.03."""


def fa_as_volume(fa: Tensor) -> Tensor:
    """Return 8 · FA − 0.5, the one scale of all FA volumes.

    A z-score would remove most of a change that all white matter shares, as in maturation. What it left would
    be the contrast with grey matter, whose FA follows the scan's noise.
    """
    return FA_GAIN * fa.clamp(0, 1) + FA_BACKGROUND


def volume_as_fa(volume: Tensor) -> Tensor:
    """Return the FA that `fa_as_volume` was given."""
    return (volume - FA_BACKGROUND) / FA_GAIN


def _median_to_peak(values: np.ndarray) -> float:
    return float(np.divide(*np.percentile(values, [50, 99])))


def _has_long_bright_tail(values: np.ndarray) -> bool:
    lower, upper, peak = np.percentile(values, [25, 75, 99])
    return bool(peak - upper > MIN_TAIL * (upper - lower))


def _has_dark_rim(voxels: np.ndarray, affine: np.ndarray) -> bool:
    """Tell whether a masked brain is darker at its surface than inside. A T2-weighted one is brighter."""
    brain = ndimage.binary_fill_holes(voxels > 0)
    core = erode(brain, affine, RIM_MM)
    return not core.any() or bool(np.median(voxels[brain & ~core]) < np.median(voxels[core]))


def require_no_fa(voxels: np.ndarray, affine: np.ndarray) -> None:
    """Refuse a masked FA map, at any scale, that was given as a T1-weighted scan."""
    inside = voxels > 0
    if (
        0 < millilitres(inside, affine) < MAX_BRAIN_ML
        and _median_to_peak(voxels[inside]) < MAX_MEDIAN_TO_PEAK
        and _has_long_bright_tail(voxels[inside])
        and _has_dark_rim(voxels, affine)
    ):
        raise UnusableScanError("it looks like an FA map, not a T1-weighted scan: use the modality fa")


def fa_brain(voxels: np.ndarray, affine: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Return the brain of an FA map: the user's `mask`, or else where the map is above 0."""
    brain = ndimage.binary_fill_holes(voxels > 0) if mask is None else mask
    values = voxels[brain & (voxels > 0)]
    if values.size == 0:
        raise UnusableScanError("the image is empty: it has no positive voxels in the brain")
    if (high := np.percentile(values, 99.9)) > MAX_FA + 0.01:
        raise UnusableScanError(
            f"its values reach {high:.0f}, and FA lies between 0 and 1: it is a T1-weighted scan or another "
            "contrast, or FA that must be divided by its scale"
        )
    if mask is None and (size := millilitres(brain, affine)) > MAX_BRAIN_ML:
        raise UnusableScanError(
            f"it is above 0 in {size:.0f} ml, more than a brain: it is a T1-weighted head, or an FA map that "
            "needs its brain mask in the column mask"
        )
    if _median_to_peak(values) > MAX_MEDIAN_TO_PEAK:
        raise UnusableScanError("it looks like a T1-weighted scan or another contrast, not an FA map")
    return brain
