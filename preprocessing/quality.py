"""Judging a scan by what preprocessing made of it."""

from functools import cache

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

MIN_AGREEMENT = 0.7
FIT_DEPTH_MM = (3.0, 24.0)
"""The fit is judged this far under the brain's surface. Any deeper, and large ventricles would fail
a scan, which would leave a study without its most atrophied brains."""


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
    """Return each metric of the modality's `limits` for a visit and the volume made from it alone."""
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
    given = [
        (name, limit, metrics[name]) for name, limit in recipe.modality.limits.items() if name in metrics
    ]
    reasons = [
        f"{limit.meaning} ({name} {x:.2f})" for name, limit, x in given if not limit.ok[0] <= x <= limit.ok[1]
    ]
    if not all(limit.usable[0] <= x <= limit.usable[1] for _, limit, x in given):
        return "failed", "; ".join(reasons)
    return "flagged" if reasons else "ok", "; ".join(reasons)


def same_head(agreement: np.ndarray) -> np.ndarray:
    """Tell which visits agree with most of the subject's. With no such majority, none is trusted."""
    return (agreement >= MIN_AGREEMENT).sum(axis=1) > len(agreement) / 2
