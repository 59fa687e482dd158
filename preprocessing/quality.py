"""Judging a scan by what preprocessing made of it."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .algorithms.affine_fit import correlation
from .algorithms.sampling import grid_points, in_view
from .io.geometry import skew_degrees
from .recipe import DEFAULT, Recipe
from .template import GRID_SHAPE, GRID_SPACING, grid_affine, load_template, template_at
from .transforms.register_affine import fit_to_template
from .transforms.resample import onto_grid
from .visit import Visit, Volume


class Limit(NamedTuple):
    """The range of a metric that is ok, the wider one that is usable, and what leaving them means."""

    ok: tuple[float, float]
    usable: tuple[float, float]
    meaning: str


LIMITS = {
    "coverage": Limit((0.97, 1), (0.9, 1), "the field of view cuts the brain"),
    "template_fit": Limit(
        (0.4, 1), (0.3, 1), "it fits the template poorly: check that it is a whole T1w head"
    ),
    "contrast": Limit((1.1, np.inf), (1.0, np.inf), "white matter is too dark for a T1-weighted scan"),
    "brain_ml": Limit((950, 2050), (750, 2250), "the brain's size is implausible: check the voxel sizes"),
    "stretch": Limit((1, 1.3), (1, 1.4), "the fit distorts the brain: check the voxel sizes and the mask"),
    "shear": Limit((0, 8), (0, 15), "the fit skews the brain: check the header's affine and the mask"),
    "tilt": Limit((0, 60), (0, np.inf), "the head does not lie as its header says: check left and right too"),
}
FA_LIMITS = LIMITS | {
    "coverage": LIMITS["coverage"]._replace(ok=(0.95, 1), usable=(0.85, 1)),
    "template_fit": Limit((0.3, 1), (0.2, 1), "it fits the template poorly: check that it is a whole FA map"),
    "contrast": Limit(
        (1.5, np.inf), (1.3, np.inf), "white matter hardly stands out: it is noisy, or no FA map"
    ),
    "motion_mm": Limit((0, 5), (0, np.inf), "the head moved much during the series"),
    "dropped_share": Limit((0, 0.2), (0, 0.4), "many of its volumes are corrupted"),
    "distortion_mm": Limit(
        (0, 12), (0, np.inf), "the b0 had to be bent far: check its T1w and phase_encoding"
    ),
}
MIN_AGREEMENT = 0.7
FIT_DEPTH_MM = (3.0, 24.0)
"""The fit is judged this far under the brain's surface. Any deeper, and large ventricles would fail
a scan, which would leave a study without its most atrophied brains."""


def limits_of(recipe: Recipe) -> dict[str, Limit]:
    return FA_LIMITS if recipe.is_fa else LIMITS


@cache
def icbm_to(recipe: Recipe) -> np.ndarray:
    """Return the map from ICBM152 to the template. The limits hold for ICBM152, so it is the judge."""
    if recipe.template is None:
        return np.eye(4)
    return fit_to_template(*template_at(recipe.standard), recipe.template)


@cache
def _standard(recipe: Recipe) -> tuple[np.ndarray, ...]:
    """Return, on the grid, ICBM152, its brain, that brain's outer shell, its grey and white matter."""
    voxels, affine = template_at(recipe.standard)
    affine = icbm_to(recipe) @ affine
    brain = onto_grid(voxels > 0, affine) > 0.5
    grey, white = (onto_grid(load_template(kind).voxels, affine) for kind in ("grey", "white"))
    depth = ndimage.distance_transform_edt(brain, GRID_SPACING)
    shell = (depth > FIT_DEPTH_MM[0]) & (depth <= FIT_DEPTH_MM[1])
    return onto_grid(voxels, affine), brain, shell, grey > 0.7, white > 0.9


def measure(visit: Visit, volume: Volume, recipe: Recipe = DEFAULT) -> dict[str, float]:
    """Return each metric of `LIMITS` for a visit and the volume made from it alone."""
    standard, brain, shell, grey, white = _standard(recipe)
    voxels = volume.image.numpy()[0].astype(np.float64)
    voxels -= voxels.min()
    points = grid_points(GRID_SHAPE, grid_affine())[brain]
    linear = np.linalg.solve(icbm_to(recipe), volume.to_template)[:3, :3]
    left, scales, right = np.linalg.svd(linear)
    return {
        "coverage": float(in_view(visit.head.shape, volume.to_template @ visit.affine, points).mean()),
        "template_fit": correlation(voxels[shell], standard[shell]),
        "contrast": float(np.median(voxels[white]) / max(np.median(voxels[grey]), 0.1)),
        "brain_ml": float(visit.mask.sum() * abs(np.linalg.det(visit.affine)) / 1000),
        "stretch": float(scales.max() / scales.min()),
        # Of the template's three axes, as they lie in the scan.
        "shear": skew_degrees(np.linalg.inv(linear)),
        "tilt": float(np.degrees(np.arccos(np.clip((np.trace(left @ right) - 1) / 2, -1, 1)))),
    }


def judge(metrics: dict[str, float], recipe: Recipe = DEFAULT) -> tuple[str, str]:
    """Return the status (ok, flagged or failed) and its reason."""
    given = [(name, limit, metrics[name]) for name, limit in limits_of(recipe).items() if name in metrics]
    reasons = [
        f"{limit.meaning} ({name} {x:.2f})" for name, limit, x in given if not limit.ok[0] <= x <= limit.ok[1]
    ]
    if not all(limit.usable[0] <= x <= limit.usable[1] for _, limit, x in given):
        return "failed", "; ".join(reasons)
    return "flagged" if reasons else "ok", "; ".join(reasons)


def same_head(agreement: np.ndarray) -> np.ndarray:
    """Tell which visits agree with most of the subject's. With no such majority, none is trusted."""
    return (agreement >= MIN_AGREEMENT).sum(axis=1) > len(agreement) / 2
