"""N4 bias field correction."""

import math

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from nibabel.affines import voxel_sizes

from ..algorithms.n4 import bias_field
from ..scan import affine_of, voxels_of, with_voxels
from .base import EachKey


class CorrectBias(Transform):
    """Divide out the scanner's smooth bias field, as N4 estimates it (Tustison et al. 2010).

    The field is fitted to the foreground: the head, or the brain of a stripped scan. Its geometric
    mean there is 1, so the image keeps its scale. Negative voxels become 0.

    Args:
        resolution: the spacing, in millimetres, of the samples that the field is fitted to.
        levels: how many B-spline meshes to fit, each twice as fine as the last.
        iterations: the most iterations at each level.

    Example:
        >>> biased = MetaTensor(torch.linspace(90, 110, 32).expand(1, 32, 32, 32))
        >>> bool(CorrectBias()(biased).std() < biased.std() / 2)
        True
    """

    def __init__(self, *, resolution: float = 5.0, levels: int = 3, iterations: int = 30) -> None:
        counts = all(isinstance(each, int | np.integer) and each > 0 for each in (levels, iterations))
        if not (counts and 0 < resolution < math.inf):
            raise ValueError(
                "resolution, levels and iterations must be positive, the last two whole, "
                f"got {resolution, levels, iterations}"
            )
        self.resolution = resolution
        self.levels = levels
        self.iterations = iterations

    def field(self, image: torch.Tensor) -> np.ndarray:
        """Return the multiplicative bias field as an (X, Y, Z) array."""
        voxels, spacing = voxels_of(image).clip(min=0), voxel_sizes(affine_of(image))
        return bias_field(voxels, spacing, self.resolution, self.levels, self.iterations)

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        return with_voxels(image, voxels_of(image).clip(min=0) / self.field(image))


class CorrectBiasd(EachKey):
    """`CorrectBias` on each of `keys`."""

    array_form = CorrectBias
