"""One scan part-way through the recipe, and the volume that it ends as."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor

from .algorithms.template_grid import mask_onto_grid, onto_grid
from .errors import UnusableScanError
from .fa import fa_as_volume
from .modality import T1W, Modality
from .scan import TO_TEMPLATE, as_scan, with_voxels
from .template import GRID, Grid
from .transforms.zscore import ZScore


@dataclass(frozen=True)
class Visit:
    """A scan on its own voxels, cropped around the brain and not yet resampled.

    Attributes:
        head, mask: (X, Y, Z), the denoised, bias-corrected head and its boolean brain mask.
        affine: from voxels to the scanner's RAS millimetres, and `to_template` from those to the template's.
        noise: what denoising took out of the head, if it was denoised.
    """

    head: np.ndarray
    mask: np.ndarray
    affine: np.ndarray
    to_template: np.ndarray
    noise: np.ndarray | None = None


class Volume(NamedTuple):
    """The (1, X, Y, Z) image on a grid in the template's space, and its boolean (X, Y, Z) mask."""

    image: MetaTensor
    mask: np.ndarray

    @classmethod
    def of(
        cls,
        brain: np.ndarray,
        mask: np.ndarray,
        to_template: np.ndarray,
        grid: Grid = GRID,
        modality: Modality = T1W,
    ) -> "Volume":
        """Z-score a brain that, like its mask, is on `grid`. FA gets its fixed scale instead."""
        image = as_scan(brain, grid.affine, **{TO_TEMPLATE: torch.from_numpy(to_template)})
        if not modality.is_fa:
            return cls(ZScore()(image), mask)
        if not brain.any():
            raise UnusableScanError("the volume is empty: the brain lies outside the template's grid")
        return cls(with_voxels(image, fa_as_volume(image.as_tensor()[0])), mask)

    @property
    def to_template(self) -> np.ndarray:
        """The 4×4 map from the raw scan's RAS millimetres to the template's."""
        return self.image.meta[TO_TEMPLATE].numpy()


def finish_alone(visit: Visit, grid: Grid = GRID, modality: Modality = T1W) -> Volume:
    """Resample and scale a visit tightly masked, with its own affine, as the paper does."""
    affine = visit.to_template @ visit.affine
    brain, mask = onto_grid(visit.head * visit.mask, affine, grid), mask_onto_grid(visit.mask, affine, grid)
    return Volume.of(brain, mask, visit.to_template, grid, modality)
