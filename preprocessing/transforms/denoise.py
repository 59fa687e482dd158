"""Non-local means denoising."""

import math

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from ..algorithms.non_local_means import denoise
from ..scan import voxels_of, with_voxels
from .base import EachKey


class Denoise(Transform):
    """Remove noise with non-local means, at a bandwidth of the scan's own noise level.

    Args:
        search_radius: how far, in voxels, to look for similar patches.
        strength: the bandwidth, in standard deviations of the estimated noise.

    Example:
        >>> noisy = 100 + torch.randn(1, 16, 16, 16)
        >>> bool(Denoise()(noisy).std() < noisy.std() / 2)
        True
    """

    def __init__(self, *, search_radius: int = 1, strength: float = 1.0) -> None:
        is_whole = isinstance(search_radius, int | np.integer)
        if not (is_whole and search_radius >= 1 and 0 < strength < math.inf):
            raise ValueError(
                "search_radius and strength must be positive, the first whole, "
                f"got {search_radius}, {strength}"
            )
        self.search_radius = search_radius
        self.strength = strength

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        return with_voxels(image, denoise(voxels_of(image), self.search_radius, self.strength))


class Denoised(EachKey):
    """`Denoise` on each of `keys`."""

    array_form = Denoise
