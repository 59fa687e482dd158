"""Brain extraction."""

from copy import copy
from functools import cache

import numpy as np
import torch
from deepbet import BrainExtraction
from monai.data import MetaTensor
from monai.transforms import Transform
from nibabel.orientations import apply_orientation, axcodes2ornt, io_orientation, ornt_transform

from .errors import UnusableScanError
from .scan import affine_of, foreground, like, voxels_of


@cache
def _extractor() -> BrainExtraction:
    return BrainExtraction(no_gpu=True)


class StripSkull(Transform):
    """Set everything outside the brain of a T1-weighted head to 0, with deepbet's network.

    Args:
        size: the edge, in voxels, of the cube that the network sees. deepbet's own is 256; 192
            finds the same outline in under half the time.
    """

    def __init__(self, *, size: int = 192) -> None:
        if size < 160 or size % 32:
            raise ValueError(f"size must be a multiple of 32 from 160 up, got {size}")
        self.size = size

    def mask(self, image: torch.Tensor) -> np.ndarray:
        """Return the brain as an (X, Y, Z) boolean array."""
        orientation = io_orientation(affine_of(image))
        voxels = np.ascontiguousarray(apply_orientation(voxels_of(image).numpy(), orientation))
        foreground(voxels)
        # A run keeps its bounding box on the extractor; with a shallow copy, threads share only weights.
        extractor = copy(_extractor())
        try:
            mask = extractor.postprocess(extractor.run_model(voxels, shape=(self.size,) * 3) > 0.5)
        except (AssertionError, ValueError) as error:
            raise UnusableScanError("no brain was found: check that this is a T1-weighted head") from error
        return np.ascontiguousarray(apply_orientation(mask, ornt_transform(axcodes2ornt("RAS"), orientation)))

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        return like(image, voxels_of(image).numpy() * self.mask(image))
