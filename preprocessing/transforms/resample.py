"""Resampling to the template grid."""

import torch
from monai.data import MetaTensor

from ..algorithms.template_grid import onto_grid
from ..scan import affine_of, voxels_of, with_voxels
from ..template import grid_affine
from .base import InvertibleEachKey, Spatial


class ResampleToTemplate(Spatial):
    """Resample a registered scan to 64³ voxels of 3 mm, RAS, centred on MNI (0, −17, 6).

    The scan is low-passed first, so that fine detail does not alias, then read with a cubic spline,
    whose blur depends little on where a sample falls between voxels.

    Example:
        >>> ResampleToTemplate()(MetaTensor(torch.ones(1, 40, 50, 60))).shape
        torch.Size([1, 64, 64, 64])
    """

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        volume = onto_grid(voxels_of(image), affine_of(image))
        return self.traced(image, with_voxels(image, volume, grid_affine()))


class ResampleToTemplated(InvertibleEachKey):
    """`ResampleToTemplate` on each of `keys`. A mask comes out as fractions."""

    array_form = ResampleToTemplate
