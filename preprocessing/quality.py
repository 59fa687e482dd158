"""Judging a scan by what preprocessing made of it."""

from collections.abc import Collection

import numpy as np
import torch
from scipy import ndimage

from .algorithms.affine_fit import correlation
from .algorithms.device import cached_on_cpu
from .algorithms.sampling import grid_points, in_view
from .algorithms.template_fit import fit_to_template, targets_of
from .algorithms.template_grid import onto_grid
from .defacing import cut_area
from .errors import UnusableScanError
from .io.geometry import skew_degrees
from .recipe import DEFAULT, Recipe
from .template import GRID_SHAPE, GRID_SPACING, grid_affine, load_template, template_at
from .visit import Visit, Volume, finish_alone

MIN_AGREEMENT = 0.7
FIT_DEPTH_MM = (3.0, 24.0)
"""The fit is judged this far under the brain's surface. Any deeper, and large ventricles would fail
a scan, which would leave a study without its most atrophied brains."""


@cached_on_cpu
def icbm_to(recipe: Recipe) -> np.ndarray:
    """Return the 4×4 map from ICBM152, for which the quality limits were set, to the recipe's template."""
    if recipe.template is None:
        return np.eye(4)
    return fit_to_template(*template_at(recipe.default_template), recipe.template)


@cached_on_cpu
def _icbm_on_grid(recipe: Recipe) -> tuple[np.ndarray, ...]:
    """Return, on the grid, ICBM152, its brain, that brain's outer shell, its grey and white matter."""
    voxels, affine = template_at(recipe.default_template)
    affine = icbm_to(recipe) @ affine
    brain = onto_grid(voxels > 0, affine) > 0.5
    grey, white = (onto_grid(load_template(kind).voxels, affine) for kind in ("grey", "white"))
    depth = ndimage.distance_transform_edt(brain, GRID_SPACING)
    shell = (depth > FIT_DEPTH_MM[0]) & (depth <= FIT_DEPTH_MM[1])
    return onto_grid(voxels, affine), brain, shell, grey > 0.7, white > 0.9


def prepare_template(recipe: Recipe = DEFAULT) -> None:
    """Compute now what registering and judging need of the template, which else delays the first scan."""
    targets_of(recipe.template or recipe.default_template)
    _icbm_on_grid(recipe)


def measure(visit: Visit, volume: Volume, recipe: Recipe = DEFAULT) -> dict[str, float]:
    """Return each metric of the modality's `limits` for a visit and the volume made from it alone."""
    icbm, brain, shell, grey, white = _icbm_on_grid(recipe)
    voxels = volume.image.numpy()[0].astype(np.float64)
    voxels -= voxels.min()
    points = grid_points(GRID_SHAPE, grid_affine())[brain]
    linear = np.linalg.solve(icbm_to(recipe), volume.to_template)[:3, :3]
    left, scales, right = np.linalg.svd(linear)
    metrics = {
        "coverage": float(in_view(visit.head.shape, volume.to_template @ visit.affine, points).mean()),
        "template_fit": correlation(voxels[shell], icbm[shell]),
        "contrast": float(np.median(voxels[white]) / max(np.median(voxels[grey]), 0.1)),
        "brain_ml": float(visit.mask.sum() * abs(np.linalg.det(visit.affine)) / 1000),
        "stretch": float(scales.max() / scales.min()),
        # Of the template's three axes, as they lie in the scan.
        "shear": skew_degrees(np.linalg.inv(linear)),
        "tilt": float(np.degrees(np.arccos(np.clip((np.trace(left @ right) - 1) / 2, -1, 1)))),
    }
    return metrics if recipe.modality.is_fa else metrics | {"cut_cm2": cut_area(visit)}


def judge(metrics: dict[str, float], recipe: Recipe = DEFAULT) -> tuple[str, str]:
    """Return the status (ok, flagged or failed) and its reason."""
    status, reasons = "ok", []
    for name, limit in recipe.modality.limits.items():
        if name in metrics and not limit.ok[0] <= metrics[name] <= limit.ok[1]:
            reasons.append(f"{limit.meaning} ({name} {metrics[name]:.2f})")
            is_usable = status != "failed" and limit.usable[0] <= metrics[name] <= limit.usable[1]
            status = "flagged" if is_usable else "failed"
    return status, "; ".join(reasons)


def usable_visit(image: torch.Tensor, recipe: Recipe = DEFAULT, judged_by: Collection[str] = ()) -> Visit:
    """Prepare a scan, and raise `UnusableScanError` if it fails by these metrics, or by default by any."""
    visit = recipe.prepare(image)
    metrics = measure(visit, finish_alone(visit, modality=recipe.modality), recipe)
    status, reason = judge({name: metrics[name] for name in judged_by or metrics}, recipe)
    if status == "failed":
        raise UnusableScanError(reason)
    return visit


def same_head(agreement: np.ndarray) -> np.ndarray:
    """Tell from an (N, N) `agreement` which visits match most of the subject's. There may be none."""
    return (agreement >= MIN_AGREEMENT).sum(axis=1) > len(agreement) / 2
