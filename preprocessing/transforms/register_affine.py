"""Affine registration to the template."""

from functools import cache
from operator import itemgetter

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from ..algorithms.affine_fit import AFFINE, RIGID, Moving, Target, fit
from ..algorithms.sampling import blur, crop, grid_points, in_view, low_pass, resample, sample
from ..scan import affine_of, bounding_box, foreground, like, voxels_of
from ..template import GRID_CENTRE, centred_affine, template_at
from .inversion import TO_TEMPLATE, Spatial

# Coarse to fine: the spacing of the samples and the smoothing, in millimetres.
LEVELS = ((10.0, 5.0), (6.0, 3.0), (3.0, 1.5))
# Rotation vectors in degrees: upright, and tilted both ways about each axis.
START_ROTATIONS = np.vstack([np.zeros(3), 35 * np.eye(3), -35 * np.eye(3)])
# For a poor fit: the 24 turns of a cube, which include every way to mislabel a scan's axes without a flip.
RETRY_ROTATIONS = Rotation.create_group("O").as_rotvec(degrees=True)
RETRY_BELOW = 0.9
"""The correlation at the finest level, outline included, under which a fit counts as poor."""
WORKING_SPACING = 2.0


@cache
def _target(template: str | None, spacing: float, sigma: float) -> Target:
    """Sample the smoothed template over its brain and the rim of background that shows its outline."""
    voxels, affine = _working_template(template)
    shape = (int(220 / spacing),) * 3
    points = grid_points(shape, centred_affine(shape, spacing, GRID_CENTRE)).reshape(-1, 3)
    points = points[sample(blur(voxels, affine, 2 * sigma + 1), affine, points) > 0.02]
    return Target(points, sample(blur(voxels, affine, sigma), affine, points).astype(np.float64))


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


@cache
def _working_template(template: str | None) -> tuple[np.ndarray, np.ndarray]:
    return _working_copy(*template_at(template))


def _centre_and_volume(voxels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, float]:
    brain = np.argwhere(foreground(voxels))
    return apply_affine(affine, brain.mean(axis=0)), len(brain) * abs(np.linalg.det(affine))


def fit_to_template(voxels: np.ndarray, affine: np.ndarray, template: str | None = None) -> np.ndarray:
    """Return the affine map from a stripped brain's world coordinates to the template's."""
    working = _working_copy(voxels, affine)
    images = [Moving(*working, sigma) for _, sigma in LEVELS]
    targets = [_target(template, *level) for level in LEVELS]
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
            seen = in_view(voxels.shape, affine, apply_affine(to_scanner, points), margin=2 * sigma)
            target = Target(points[seen], values[seen])
            if seen.any():
                to_scanner, score = fit(target, moving, to_scanner, AFFINE, tolerance=spacing**2 / 500)
        return to_scanner, score

    best = from_starts(START_ROTATIONS)
    if best[1] < RETRY_BELOW:
        best = max(best, from_starts(RETRY_ROTATIONS), key=itemgetter(1))
    return np.linalg.inv(best[0])


class RegisterAffine(Spatial):
    """Align a skull-stripped T1-weighted brain to the template with 12 parameters, by correlation.

    No voxel changes: the result's affine leads to MNI space, so that `ResampleToTemplate` is the
    only interpolation. The map from scanner to template is in `meta["scanner_to_template"]`.
    """

    def estimate(self, image: torch.Tensor) -> np.ndarray:
        """Return the 4×4 map from the RAS millimetres of `image` to the template's."""
        return fit_to_template(voxels_of(image).numpy(), affine_of(image))

    def move(self, image: torch.Tensor, to_template: np.ndarray) -> MetaTensor:
        """Return `image` with its affine leading to the template, and that map in its metadata."""
        result = like(image, voxels_of(image), to_template @ affine_of(image))
        earlier = np.asarray(result.meta.get(TO_TEMPLATE, np.eye(4)))
        result.meta[TO_TEMPLATE] = torch.from_numpy(to_template @ earlier)
        return self.traced(image, result, to_template)

    def __call__(self, image: torch.Tensor) -> MetaTensor:
        return self.move(image, self.estimate(image))
