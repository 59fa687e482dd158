"""Judging a scan by what preprocessing made of it."""

from functools import cache
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from .affine_fit import correlation
from .resample import onto_grid
from .sampling import grid_points, in_view
from .template import GRID_SHAPE, GRID_SPACING, grid_affine, load_template
from .visit import Visit, Volume


class Limit(NamedTuple):
    """The range of a metric that is ok, the wider one that is usable, and what leaving them means."""

    ok: tuple[float, float]
    usable: tuple[float, float]
    meaning: str


LIMITS = {
    "template_fit": Limit((0.4, 1), (0.3, 1), "it fits the template poorly: check that it is a T1w head"),
    "contrast": Limit((1.1, np.inf), (1.0, np.inf), "white matter is too dark for a T1-weighted scan"),
    "brain_ml": Limit((950, 2000), (700, 2400), "the brain's size is implausible: check the voxel sizes"),
    "stretch": Limit((1, 1.3), (1, 1.5), "the fit distorts the brain: check the voxel sizes and the mask"),
    "coverage": Limit((0.97, 1), (0.9, 1), "the field of view cuts the brain"),
}
MIN_AGREEMENT = 0.7
FIT_DEPTH_MM = (3.0, 24.0)
"""The fit is judged this far under the brain's surface. Any deeper, and large ventricles would fail
a scan, which would leave a study without its most atrophied brains."""


@cache
def _template() -> tuple[np.ndarray, ...]:
    """Return, on the grid, the template, its brain, that brain's outer shell, its grey and white matter."""
    voxels, affine = load_template()
    brain = onto_grid(voxels > 0, affine) > 0.5
    grey, white = onto_grid(*load_template("grey")) > 0.7, onto_grid(*load_template("white")) > 0.9
    depth = ndimage.distance_transform_edt(brain, GRID_SPACING)
    shell = (depth > FIT_DEPTH_MM[0]) & (depth <= FIT_DEPTH_MM[1])
    return onto_grid(voxels, affine), brain, shell, grey, white


def measure(visit: Visit, volume: Volume) -> dict[str, float]:
    """Return each metric of `LIMITS` for a visit and the volume made from it alone."""
    template, brain, shell, grey, white = _template()
    voxels = volume.image.numpy()[0].astype(np.float64)
    voxels -= voxels.min()
    points = apply_affine(np.linalg.inv(volume.to_template), grid_points(GRID_SHAPE, grid_affine()))
    seen = in_view(visit.head.shape, visit.affine, points)
    scales = np.linalg.svd(volume.to_template[:3, :3], compute_uv=False)
    return {
        "template_fit": correlation(voxels[shell], template[shell]),
        "contrast": float(np.median(voxels[white]) / max(np.median(voxels[grey]), 1e-6)),
        "brain_ml": float(visit.mask.sum() * abs(np.linalg.det(visit.affine)) / 1000),
        "stretch": float(scales.max() / scales.min()),
        "coverage": float(seen[brain].mean()),
    }


def judge(metrics: dict[str, float]) -> tuple[str, str]:
    """Return the status (ok, flagged or failed) and its reason."""
    for status, bounds in (("failed", "usable"), ("flagged", "ok")):
        reasons = [
            f"{limit.meaning} ({name} {metrics[name]:.2f})"
            for name, limit in LIMITS.items()
            if not getattr(limit, bounds)[0] <= metrics[name] <= getattr(limit, bounds)[1]
        ]
        if reasons:
            return status, "; ".join(reasons)
    return "ok", ""


def same_head(agreement: np.ndarray) -> np.ndarray:
    """Tell which visits agree with most of the subject's. With no such majority, none is trusted."""
    return (agreement >= MIN_AGREEMENT).sum(axis=1) > len(agreement) / 2
