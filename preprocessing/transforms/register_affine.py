"""Affine registration to the template."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor

from ..algorithms.template_fit import fit_to_template
from ..scan import TO_TEMPLATE, affine_of, voxels_of, with_voxels
from .base import InvertibleEachKey, Spatial


class RegisterAffine(Spatial):
    """Align a skull-stripped T1-weighted brain to the template with 12 parameters, by correlation.

    No voxel changes: the result's affine leads to MNI space, so that `ResampleToTemplate` is the
    only interpolation. The map from scanner to template is in `meta["scanner_to_template"]`.

    Example:
        >>> from lne.preprocessing import as_scan, load_template
        >>> voxels, affine = load_template()
        >>> shifted = as_scan(voxels, affine + 10 * np.eye(4, k=3))  # 10 mm to the right
        >>> round(float(RegisterAffine()(shifted).meta["scanner_to_template"][0, 3]))
        -10
    """

    def estimate(self, image: torch.Tensor) -> np.ndarray:
        """Return the 4×4 map from the RAS millimetres of `image` to the template's."""
        return fit_to_template(voxels_of(image), affine_of(image))

    def move(self, image: torch.Tensor, to_template: np.ndarray) -> MetaTensor:
        """Return `image` with its affine leading to the template, and that map in its metadata."""
        result = with_voxels(image, voxels_of(image), to_template @ affine_of(image))
        earlier = np.asarray(result.meta.get(TO_TEMPLATE, np.eye(4)))
        result.meta[TO_TEMPLATE] = torch.from_numpy(to_template @ earlier)
        return self.traced(image, result, to_template)

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        return self.move(image, self.estimate(image))


class RegisterAffined(InvertibleEachKey):
    """`RegisterAffine` on each of `keys`.

    Args:
        source_key: fit this image alone and move all `keys` with it, as a mask or a lesion map needs.
    """

    array_form = RegisterAffine

    def __init__(
        self, keys: KeysCollection, *, source_key: Hashable | None = None, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys=allow_missing_keys)
        self.source_key = source_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if self.source_key is None:
            return super().__call__(data)
        to_template = self.transform.estimate(data[self.source_key])
        moved = {key: self.transform.move(data[key], to_template) for key in self.key_iterator(data)}
        return {**data, **moved}
