"""One scan part-way through the recipe, and the volume that it ends as."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor

from .correct_bias import CorrectBias
from .denoise import Denoise
from .register_affine import TO_TEMPLATE, RegisterAffine
from .resample import onto_grid
from .sampling import crop
from .scan import affine_of, bounding_box, like, spacing_of, voxels_of
from .strip_skull import StripSkull
from .template import grid_affine
from .zscore import ZScore

MARGIN_MM = 15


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
        """Finish a brain and its fractional mask that are both on the template grid."""
        image = MetaTensor(torch.from_numpy(brain)[None], affine=torch.from_numpy(grid_affine()))
        image.meta[TO_TEMPLATE] = torch.from_numpy(to_template)
        return cls(ZScore()(image), mask > 0.5)

    @property
    def to_template(self) -> np.ndarray:
        return self.image.meta[TO_TEMPLATE].numpy()


def prepare_visit(image: torch.Tensor) -> Visit:
    """Do the steps that need no other visit: denoise, find the brain, correct bias, register."""
    denoised = Denoise()(image)
    mask = StripSkull().mask(denoised)
    voxels = voxels_of(denoised).clamp_(min=0).numpy()
    head = voxels / CorrectBias().field(like(image, voxels * mask))
    to_template = RegisterAffine().estimate(like(image, head * mask))
    box = bounding_box(mask, margin=int(np.ceil(MARGIN_MM / spacing_of(image).min())))
    return Visit(head[box].copy(), mask[box].copy(), crop(affine_of(image), box), to_template)


def finish_alone(visit: Visit) -> Volume:
    """Resample and z-score a visit with its own mask and affine, as `t1w_transform` does."""
    affine = visit.to_template @ visit.affine
    brain, mask = onto_grid(visit.head * visit.mask, affine), onto_grid(visit.mask, affine)
    return Volume.of(brain, mask, visit.to_template)
