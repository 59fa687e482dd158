"""The whole recipe for one raw scan, as `lne preprocess` does it."""

from collections.abc import Hashable
from typing import Any

import torch
from monai.data import MetaTensor
from monai.transforms import Compose

from ..errors import UnusableScanError
from .preprocess import Preprocess, Preprocessd


class PreprocessScan(Preprocess):
    """Turn one raw (1, X, Y, Z) scan into the (1, 64, 64, 64) volume that it gets as a subject's only visit.

    Args:
        mask: the brain, on any grid in the scan's space. For a mask that differs from scan to scan, pass it
            in the call, or use the dictionary form's `mask_key`.
        options: those of `Preprocess`.

    Example:
        >>> from lne.preprocessing import as_scan, load_template
        >>> voxels, affine = load_template()
        >>> scan = as_scan(voxels[::3, ::3, ::3], affine * [3, 3, 3, 1])
        >>> volume = PreprocessScan(alignment="scan", skip="strip")(scan)
        >>> volume.shape, volume.meta["status"]
        (torch.Size([1, 64, 64, 64]), 'ok')
    """

    def __init__(self, *, mask: torch.Tensor | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.mask = mask

    def __call__(self, image: torch.Tensor, mask: torch.Tensor | None = None) -> MetaTensor:
        return self.together([image], [self.mask if mask is None else mask])[0]


class PreprocessScand(Preprocessd):
    """`PreprocessScan` on each scan among `keys`. Labels and other images are carried along."""

    array_form = PreprocessScan

    def subjects(self, scans: list[Hashable]) -> list[list[Hashable]]:
        """Return each scan alone."""
        return [[key] for key in scans]


def t1w_transform(**options: Any) -> Compose:
    """Return `PreprocessScan` with these options, from one raw head to its z-scored volume, as a `Compose`.

    Example:
        >>> t1w_transform(spacing=1).transforms[0].recipe.grid.shape
        (192, 192, 192)
    """
    return _Chain([PreprocessScan(modality="t1w", **options)])


def fa_transform(**options: Any) -> Compose:
    """Return the same for a map of fractional anisotropy. Its volume is 8 · FA − 0.5, and no z-score."""
    return _Chain([PreprocessScan(modality="fa", **options)])


class _Chain(Compose):
    """A `Compose` that raises an `UnusableScanError` as it is. MONAI's wraps it in a RuntimeError."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super().__call__(*arguments, **keywords)
        except RuntimeError as error:
            if isinstance(error.__cause__, UnusableScanError):
                raise error.__cause__ from None
            raise
