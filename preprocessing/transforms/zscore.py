"""Intensity standardisation."""

import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from ..errors import UnusableScanError
from ..scan import voxels_of, with_voxels
from .base import EachKey


class ZScore(Transform):
    """Return (x − mean) / standard deviation, both taken over the whole volume, background included.

    Example:
        >>> ZScore()(torch.tensor([[[[2.0, 6.0]]]])).flatten().tolist()
        [-1.0, 1.0]
    """

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        voxels = torch.from_numpy(voxels_of(image))
        if voxels.min() == voxels.max():
            raise UnusableScanError("the volume is constant, so it has no z-score")
        return with_voxels(image, (voxels - voxels.mean()) / voxels.std(correction=0))


class ZScored(EachKey):
    """`ZScore` on each of `keys`."""

    array_form = ZScore
