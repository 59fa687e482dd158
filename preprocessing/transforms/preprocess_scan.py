"""The whole recipe for one raw T1-weighted head, as `lne preprocess` does it."""

import torch
from monai.data import MetaTensor
from monai.transforms import Compose

from ..longitudinal.series import finish_together
from ..recipe import DEFAULT
from ..scan import with_voxels
from ..visit import Volume, finish_alone
from .base import InvertibleEachKey, Spatial

ALIGNMENTS = ("subject", "scan")


class Preprocess(Spatial):
    """A transform that does the whole recipe."""

    def result(self, image: torch.Tensor, volume: Volume) -> MetaTensor:
        """Return `volume` with the metadata of the raw `image`, and the way back to it."""
        result = with_voxels(image, volume.image.as_tensor()[0])
        result.meta |= volume.image.meta
        return self.traced(image, result, volume.to_template)


class PreprocessScan(Preprocess):
    """Turn one raw (1, X, Y, Z) scan into the (1, 64, 64, 64) volume that it gets as a subject's only visit.

    Args:
        alignment: as the model's training data had, since `subject` keeps a margin of CSF and `scan` none.

    Example:
        >>> from lne.preprocessing import as_scan, load_template
        >>> voxels, affine = load_template()
        >>> scan = as_scan(voxels[::3, ::3, ::3], affine * [3, 3, 3, 1])
        >>> PreprocessScan(alignment="scan")(scan).shape
        torch.Size([1, 64, 64, 64])
    """

    def __init__(self, *, alignment: str = "subject") -> None:
        if alignment not in ALIGNMENTS:
            raise ValueError(f"alignment must be one of {ALIGNMENTS}, got {alignment!r}")
        self.alignment = alignment

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        visit = DEFAULT.prepare(image)
        volume = finish_alone(visit) if self.alignment == "scan" else finish_together([visit], DEFAULT)[0]
        return self.result(image, volume)


class PreprocessScand(InvertibleEachKey):
    """`PreprocessScan` on each of `keys`."""

    array_form = PreprocessScan


def t1w_transform(*, alignment: str = "subject") -> Compose:
    """Return `PreprocessScan`, from one raw scan to its z-scored volume, as a `Compose`.

    Example:
        >>> t1w_transform(alignment="scan").transforms[0].alignment
        'scan'
    """
    return Compose([PreprocessScan(alignment=alignment)])
