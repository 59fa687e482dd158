"""The whole recipe, from raw T1-weighted heads to the volumes that `lne preprocess` writes."""

from collections.abc import Sequence

import torch
from monai.data import MetaTensor
from monai.transforms import Compose

from ..longitudinal.alignment import finish_together
from ..recipe import Recipe
from ..scan import like
from ..visit import Volume, finish_alone
from .inversion import Spatial

ALIGNMENTS = ("subject", "scan")


class _Chain(Spatial):
    def finished(self, image: torch.Tensor, volume: Volume) -> MetaTensor:
        result = like(image, volume.image.as_tensor()[0])
        result.meta |= volume.image.meta
        return self.traced(image, result, volume.to_template)


class PreprocessSubject(_Chain):
    """Turn a list of one subject's raw scans into their volumes, aligned to each other."""

    def __call__(self, images: Sequence[torch.Tensor]) -> list[MetaTensor]:
        if isinstance(images, torch.Tensor):
            raise TypeError("expected a list of one subject's scans; inside a Compose, set map_items=False")
        volumes = finish_together([Recipe().prepare(image) for image in images], Recipe())
        return [self.finished(*pair) for pair in zip(images, volumes, strict=True)]


class PreprocessScan(_Chain):
    """Turn one raw scan into the volume that it gets as a subject's only visit."""

    def __init__(self, *, alignment: str = "subject") -> None:
        if alignment not in ALIGNMENTS:
            raise ValueError(f"alignment must be one of {ALIGNMENTS}, got {alignment!r}")
        self.alignment = alignment

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        visit = Recipe().prepare(image)
        volume = finish_alone(visit) if self.alignment == "scan" else finish_together([visit], Recipe())[0]
        return self.finished(image, volume)


def t1w_transform(*, alignment: str = "subject") -> Compose:
    """Return the chain from one raw channel-first `MetaTensor` to its z-scored 64³ volume.

    Args:
        alignment: as the model's training data had, since `subject` keeps a rim of fluid and `scan` none.
    """
    return Compose([PreprocessScan(alignment=alignment)])


def t1w_subject_transform() -> PreprocessSubject:
    """Return the transform from a list of one subject's raw scans to their volumes, aligned together."""
    return PreprocessSubject()
