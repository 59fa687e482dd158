"""Brain extraction."""

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from ..algorithms.brain_extraction import brain_mask
from ..scan import affine_of, voxels_of, with_voxels
from .base import EachKey


class StripSkull(Transform):
    """Set everything outside the brain of a T1-weighted head to 0, with deepbet's network.

    Args:
        size: the edge, in voxels, of the cube that the network sees. deepbet's own is 256; 192
            finds the same outline in under half the time.

    Example:
        >>> from lne.preprocessing import as_scan, load_template
        >>> voxels, affine = load_template()
        >>> scan = as_scan(voxels[::3, ::3, ::3], affine * [3, 3, 3, 1])
        >>> StripSkull(size=160).mask(scan).dtype
        dtype('bool')
    """

    def __init__(self, *, size: int = 192) -> None:
        if size < 160 or size % 32:
            raise ValueError(f"size must be a multiple of 32 from 160 up, got {size}")
        self.size = size

    def mask(self, image: torch.Tensor) -> np.ndarray:
        """Return the brain as an (X, Y, Z) boolean array."""
        return brain_mask(voxels_of(image), affine_of(image), self.size)

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        return with_voxels(image, voxels_of(image) * self.mask(image))


class StripSkulld(EachKey):
    """`StripSkull` on each of `keys`."""

    array_form = StripSkull
