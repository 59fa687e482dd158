"""Bringing a map back to the grid that a spatial transform started from, as MONAI's `Invertd` asks."""

from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, SpatialResample
from monai.utils import TraceKeys

from ..scan import affine_of

TO_TEMPLATE = "scanner_to_template"
"""The metadata key of the 4×4 map from the scan's RAS millimetres to the template's."""


class Spatial(InvertibleTransform):
    """A transform that moves a scan, or puts it on another grid."""

    def traced(self, source: torch.Tensor, result: MetaTensor, move: np.ndarray | None = None) -> MetaTensor:
        """Note in `result` the way back to `source`, whose millimetres `move` has taken to its own."""
        affine, earlier = affine_of(source), getattr(source, "meta", {}).get(TO_TEMPLATE, np.eye(4))
        way_back = {
            "affine": affine.tolist(),
            "moved_affine": (affine if move is None else move @ affine).tolist(),
            TO_TEMPLATE: np.asarray(earlier).tolist(),
            "mode": "bilinear",
        }
        self.push_transform(result, orig_size=tuple(source.shape[1:]), extra_info=way_back)
        return result

    def inverse(self, data: Any) -> MetaTensor:
        """Return a map of any number of channels on the source's grid. Where the map ends, it is 0."""
        result: Any = data.clone()
        trace = self.pop_transform(result)
        way_back, shape = trace[TraceKeys.EXTRA_INFO], tuple(map(int, trace[TraceKeys.ORIG_SIZE]))
        affine, moved, earlier = (
            torch.tensor(way_back[name], dtype=torch.float64)
            for name in ("affine", "moved_affine", TO_TEMPLATE)
        )
        resample = SpatialResample(way_back["mode"], "zeros")
        with resample.trace_transform(False):
            result = resample(result, moved, shape)
        result.affine, result.meta[TO_TEMPLATE] = affine, earlier
        return result
