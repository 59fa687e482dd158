"""One scan part-way through the recipe, and the volume that it ends as."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor

from .template import grid_affine
from .transforms.inversion import TO_TEMPLATE
from .transforms.resample import mask_onto_grid, onto_grid
from .transforms.zscore import ZScore


@dataclass(frozen=True)
class Visit:
    """A denoised, bias-corrected head on its own voxels, cropped around the brain and never resampled."""

    head: np.ndarray
    mask: np.ndarray
    affine: np.ndarray
    to_template: np.ndarray


class Volume(NamedTuple):
    """The z-scored (1, 64, 64, 64) image and its (64, 64, 64) boolean brain mask."""

    image: MetaTensor
    mask: np.ndarray

    @classmethod
    def of(cls, brain: np.ndarray, mask: np.ndarray, to_template: np.ndarray) -> "Volume":
        """Finish a brain and its mask that are both on the template grid."""
        image = MetaTensor(torch.from_numpy(brain)[None], affine=torch.from_numpy(grid_affine()))
        image.meta[TO_TEMPLATE] = torch.from_numpy(to_template)
        return cls(ZScore()(image), mask)

    @property
    def to_template(self) -> np.ndarray:
        return self.image.meta[TO_TEMPLATE].numpy()


def finish_alone(visit: Visit) -> Volume:
    """Resample and z-score a visit tightly masked, with its own affine, as the paper does."""
    affine = visit.to_template @ visit.affine
    brain, mask = onto_grid(visit.head * visit.mask, affine), mask_onto_grid(visit.mask, affine)
    return Volume.of(brain, mask, visit.to_template)
