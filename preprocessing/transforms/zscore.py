"""Intensity standardisation."""

import torch
from monai.data import MetaTensor
from monai.transforms import Transform

from ..errors import UnusableScanError
from ..scan import like, voxels_of


class ZScore(Transform):
    """Return (x − mean) / standard deviation, both taken over the whole volume, background included."""

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        voxels = voxels_of(image)
        if voxels.min() == voxels.max():
            raise UnusableScanError("the volume is constant, so it has no z-score")
        return like(image, (voxels - voxels.mean()) / voxels.std(correction=0))
