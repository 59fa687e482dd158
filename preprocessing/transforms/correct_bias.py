"""N4 bias field correction."""

import math

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from scipy import ndimage

from ..algorithms.n4 import log_bias_field
from ..errors import UnusableScanError
from ..scan import bounding_box, foreground, like, spacing_of, voxels_of


class CorrectBias(Transform):
    """Divide out the scanner's smooth shading, as N4 estimates it (Tustison et al. 2010).

    The field is fitted to the foreground: the head, or the brain of a stripped scan. Its geometric
    mean there is 1, so the image keeps its scale. Negative voxels become 0.

    Args:
        resolution: the spacing, in millimetres, of the samples that the field is fitted to.
        levels: how many B-spline meshes to fit, each twice as fine as the last.
        iterations: the most iterations at each level.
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
        """Return the multiplicative shading as an (X, Y, Z) array."""
        voxels = voxels_of(image).clamp_(min=0).numpy()
        tissue = foreground(voxels)
        box = bounding_box(tissue)
        log_field = self._log_field(voxels[box], tissue[box], spacing_of(image))
        log_field -= log_field[tissue[box]].mean()
        margins = [(span.start, size - span.stop) for span, size in zip(box, voxels.shape, strict=True)]
        return np.exp(np.pad(log_field, margins, mode="edge"))

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        return like(image, voxels_of(image).clamp_(min=0).numpy() / self.field(image))

    def _log_field(self, voxels: np.ndarray, tissue: np.ndarray, spacing: np.ndarray) -> np.ndarray:
        if min(voxels.shape) < 4:
            raise UnusableScanError(f"the foreground is only {voxels.shape} voxels: this is not a 3D head")
        shape = np.array(voxels.shape)
        coarse = np.clip(np.round(shape * spacing / self.resolution), 4, shape)
        samples = ndimage.zoom(voxels, coarse / shape, order=1)
        inside = ndimage.zoom(tissue.astype(np.float32), coarse / shape, order=1) > 0.99
        if not inside.any():
            raise UnusableScanError("the image holds no solid tissue to estimate a bias field from")
        field = log_bias_field(samples, inside, self.levels, self.iterations)
        return ndimage.zoom(field, shape / coarse, np.float32, order=1, mode="nearest")
