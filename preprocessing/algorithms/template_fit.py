"""Finding the affine map from a stripped brain to the template, coarse to fine and from several starts.

It is our own for speed: `benchmarks/recipes.py` times the recipe with it beside the one with ANTs'.
"""

from operator import itemgetter

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from ..template import GRID_CENTRE, AnyTemplate, template_at
from .affine_fit import AFFINE, RIGID, Moving, Target, fit
from .device import cached_on_cpu
from .masks import bounding_box, foreground
from .sampling import blur, centred_affine, crop, grid_points, in_view, low_pass, resample, sample

# Coarse to fine: the spacing of the samples and the smoothing, in millimetres.
LEVELS = ((10.0, 5.0), (6.0, 3.0), (3.0, 1.5))
# Rotation vectors in degrees: upright, and tilted both ways about each axis.
START_ROTATIONS = np.vstack([np.zeros(3), 35 * np.eye(3), -35 * np.eye(3)])
# For a poor fit: the 24 turns of a cube, which include every way to mislabel a scan's axes without a flip.
RETRY_ROTATIONS = Rotation.create_group("O").as_rotvec(degrees=True)
RETRY_BELOW = 0.9
"""The correlation at the finest level, outline included, under which a fit counts as poor."""
WORKING_SPACING = 2.0


@cached_on_cpu
def _target(template: AnyTemplate, spacing: float, sigma: float) -> Target:
    """Sample the smoothed template over its brain and the margin of background that shows its outline."""
    voxels, affine = _working_template(template)
    shape = (int(220 / spacing),) * 3
    points = grid_points(shape, centred_affine(shape, spacing, GRID_CENTRE)).reshape(-1, 3)
    points = points[sample(blur(voxels, affine, 2 * sigma + 1), affine, points) > 0.02]
    return Target(points, sample(blur(voxels, affine, sigma), affine, points).astype(np.float64))


def targets_of(template: AnyTemplate) -> list[Target]:
    """Return the template's samples at each of the `LEVELS`."""
    return [_target(template, *level) for level in LEVELS]


def _working_copy(voxels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Resample the foreground and a margin to an RAS grid, whatever the scan's voxel size and axes."""
    box = bounding_box(foreground(voxels), margin=2)
    voxels, affine = voxels[box], crop(affine, box)
    corners = apply_affine(affine, np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(voxels.shape) - 1))
    shape = tuple(np.ceil((np.ptp(corners, axis=0) + 24) / WORKING_SPACING).astype(int))
    grid = centred_affine(shape, WORKING_SPACING, tuple(corners.mean(axis=0)))
    working = resample(*low_pass(voxels, affine, WORKING_SPACING), shape, grid)
    # A few vessels or specks of fat, far brighter than white matter, would steer a least-squares fit.
    ceiling = np.percentile(working[foreground(working)], 99)
    return np.clip(working / ceiling, 0, 1), grid


@cached_on_cpu
def _working_template(template: AnyTemplate) -> tuple[np.ndarray, np.ndarray]:
    return _working_copy(*template_at(template))


def _centre_and_volume(voxels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, float]:
    brain = np.argwhere(foreground(voxels))
    return apply_affine(affine, brain.mean(axis=0)), len(brain) * abs(np.linalg.det(affine))


def fit_to_template(voxels: np.ndarray, affine: np.ndarray, template: AnyTemplate = None) -> np.ndarray:
    """Return the 4×4 map from a stripped brain's RAS millimetres to those of `template_at(template)`."""
    working = _working_copy(voxels, affine)
    images = [Moving(*working, sigma) for _, sigma in LEVELS]
    targets = targets_of(template)
    centre, volume = _centre_and_volume(*working)
    template_centre, template_volume = _centre_and_volume(*_working_template(template))

    def from_starts(rotations: np.ndarray) -> tuple[np.ndarray, float]:
        scale = np.cbrt(volume / template_volume)
        linear_parts = scale * Rotation.from_rotvec(rotations, degrees=True).as_matrix()
        starts = [from_matvec(linear, centre - linear @ template_centre) for linear in linear_parts]
        fits = [fit(targets[0], images[0], start, RIGID, tolerance=0.5, steps=12) for start in starts]
        to_scanner, score = max(fits, key=itemgetter(1))
        for (spacing, sigma), (points, values), moving in zip(LEVELS, targets, images, strict=True):
            # What the field of view cuts off is unknown, not dark.
            visible = in_view(voxels.shape, affine, apply_affine(to_scanner, points), margin=2 * sigma)
            target = Target(points[visible], values[visible])
            if visible.any():
                to_scanner, score = fit(target, moving, to_scanner, AFFINE, tolerance=spacing**2 / 500)
        return to_scanner, score

    best = from_starts(START_ROTATIONS)
    if best[1] < RETRY_BELOW:
        best = max(best, from_starts(RETRY_ROTATIONS), key=itemgetter(1))
    return np.linalg.inv(best[0])
