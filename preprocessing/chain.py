"""The whole recipe, from raw T1-weighted heads to volumes."""

from collections.abc import Sequence

import torch
from monai.data import MetaTensor
from monai.transforms import Compose, Transform

from .admit import Admit
from .correct_bias import CorrectBias
from .denoise import Denoise
from .recipe import Recipe
from .register_affine import RegisterAffine
from .resample import ResampleToTemplate
from .strip_skull import StripSkull
from .subject import finish_together
from .zscore import ZScore


def t1w_transform() -> Compose:
    """Return the chain from one raw channel-first `MetaTensor` to its z-scored 64³ volume.

    The skull goes before N4, so that scalp fat and neck do not bend the field fitted to the brain.
    """
    steps = Denoise(), StripSkull(), CorrectBias(), RegisterAffine(), ResampleToTemplate(), ZScore()
    return Compose([Admit(), *steps])


class PreprocessSubject(Transform):
    """Turn a list of one subject's raw scans into their volumes, aligned to each other."""

    def __call__(self, images: Sequence[torch.Tensor]) -> list[MetaTensor]:
        if isinstance(images, torch.Tensor):
            raise TypeError("expected a list of one subject's scans; inside a Compose, set map_items=False")
        recipe = Recipe()
        visits = [recipe.prepare(image) for image in images]
        volumes = [volume.image for volume in finish_together(visits, recipe)]
        for image, volume in zip(images, volumes, strict=True):
            volume.meta = {**getattr(image, "meta", {}), **volume.meta}
        return volumes


def t1w_subject_transform() -> PreprocessSubject:
    """Return the transform from a list of one subject's raw scans to their volumes, aligned together."""
    return PreprocessSubject()
