"""The whole recipe for one subject's raw T1-weighted heads, as `lne preprocess` does it."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.data import MetaTensor

from ..longitudinal.series import finish_together
from ..recipe import DEFAULT
from .base import InvertibleEachKey
from .preprocess_scan import Preprocess


class PreprocessSubject(Preprocess):
    """Turn a list of one subject's raw (1, X, Y, Z) scans into (1, 64, 64, 64) volumes, aligned together.

    Example:
        >>> from lne.preprocessing import as_scan, load_template
        >>> voxels, affine = load_template()
        >>> scan = as_scan(voxels[::3, ::3, ::3], affine * [3, 3, 3, 1])
        >>> first, second = PreprocessSubject()([scan, 2 * scan])
        >>> bool((first - second).std() < 0.01)
        True
    """

    def __call__(self, images: Sequence[torch.Tensor]) -> list[MetaTensor]:
        if isinstance(images, torch.Tensor):
            raise TypeError("expected a list of one subject's scans; inside a Compose, set map_items=False")
        volumes = finish_together([DEFAULT.prepare(image) for image in images], DEFAULT)
        return [self.result(image, volume) for image, volume in zip(images, volumes, strict=True)]


class PreprocessSubjectd(InvertibleEachKey):
    """`PreprocessSubject` on `keys`, which are one subject's visits."""

    array_form = PreprocessSubject

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        keys = list(self.key_iterator(data))
        return {**data, **dict(zip(keys, self.transform([data[key] for key in keys]), strict=True))}


def t1w_subject_transform() -> PreprocessSubject:
    """Return `PreprocessSubject`, from a list of one subject's raw scans to their volumes.

    Example:
        >>> isinstance(t1w_subject_transform(), PreprocessSubject)
        True
    """
    return PreprocessSubject()
