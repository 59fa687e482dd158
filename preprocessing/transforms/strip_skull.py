"""Brain extraction."""

from copy import copy
from functools import cache

import numpy as np
import torch
from deepbet import BrainExtraction
from deepbet.utils import keep_largest_connected_component, normalize
from monai.data import MetaTensor
from monai.transforms import Transform
from nibabel.orientations import apply_orientation, axcodes2ornt, io_orientation, ornt_transform
from torch.nn import functional

from ..errors import UnusableScanError
from ..scan import affine_of, foreground, like, voxels_of

LOCATOR_SIZE = 128


@cache
def _extractor() -> BrainExtraction:
    extractor = BrainExtraction(no_gpu=True)
    extractor.model, extractor.bbox_model = map(
        torch.jit.optimize_for_inference, (extractor.model, extractor.bbox_model)
    )
    return extractor


def _resized(voxels: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    return functional.interpolate(voxels[None, None], shape, mode="nearest-exact")[0, 0]


@torch.no_grad()
def _brain(voxels: torch.Tensor, size: int) -> np.ndarray:
    """Run deepbet's two networks on RAS voxels: one finds the brain's box, the other its outline in there.

    deepbet's own driver gives the same mask, but spends a fifth of its time sorting voxels for two quantiles.
    """
    # A run keeps its box on the extractor; with a shallow copy, threads share only weights.
    extractor, small = copy(_extractor()), _resized(voxels, (LOCATOR_SIZE,) * 3)
    window = np.quantile(small.numpy(), [0.005, 0.995]).tolist()

    def found(network: torch.nn.Module, cube: torch.Tensor) -> torch.Tensor:
        return (network(normalize(cube, *window)[None, None])[0, 1] > 0.5).float()

    rough = keep_largest_connected_component(found(extractor.bbox_model, small).numpy())
    extractor.bbox = box = extractor.get_bbox_with_margin(torch.from_numpy(rough), voxels.shape, 0.1)
    mask = np.zeros(voxels.shape, bool)
    mask[box] = _resized(found(extractor.model, _resized(voxels[box], (size,) * 3)), mask[box].shape).numpy()
    return extractor.postprocess(mask)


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
        try:
            mask = _brain(torch.from_numpy(voxels), self.size)
        except (AssertionError, ValueError) as error:
            raise UnusableScanError("no brain was found: check that this is a T1-weighted head") from error
        return np.ascontiguousarray(apply_orientation(mask, ornt_transform(axcodes2ornt("RAS"), orientation)))

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        return like(image, voxels_of(image).numpy() * self.mask(image))
