"""Smooth, invertible deformations on a head's map grid, in millimetres."""

import warnings

import numpy as np
import torch
from monai.networks.blocks import DVF2DDF
from scipy import ndimage

from ...preprocessing import centred_affine, grid_points, sample
from .head import FIELD_SPACING


def flow(velocity: np.ndarray) -> np.ndarray:
    """Return the displacement after following a (3, X, Y, Z) velocity for unit time.

    `flow(-velocity)` is its inverse.
    """
    if not velocity.any():  # As at every first visit.
        return np.zeros(velocity.shape, np.float32)
    in_voxels = torch.as_tensor(velocity / FIELD_SPACING, dtype=torch.float32)
    # Halve the velocity until no step is over an eighth of a voxel, then compose it back.
    halvings = int(np.ceil(np.log2(max(8 * float(in_voxels.abs().max()), 2))))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        integrate = DVF2DDF(num_steps=halvings)
    return integrate(in_voxels[None])[0].numpy() * FIELD_SPACING


def jacobian(displacement: np.ndarray) -> np.ndarray:
    """Return the factor by which each voxel's volume changes."""
    rows = [np.stack(list(np.gradient(component, FIELD_SPACING)), axis=-1) for component in displacement]
    for axis, row in enumerate(rows):
        row[..., axis] += 1
    return (rows[0] * np.cross(rows[1], rows[2])).sum(axis=-1, dtype=np.float64)


def displace(points: np.ndarray, displacement: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Move (..., 3) world points by a displacement on the grid of `affine`."""
    return points + np.moveaxis(sample(displacement, affine, points), 0, -1)


def smooth_noise(shape: tuple[int, ...], length_mm: float, rng: np.random.Generator) -> np.ndarray:
    """Return a random field of standard deviation 1 that is smooth over `length_mm`."""
    noise = rng.standard_normal(shape, dtype=np.float32)
    spectrum = ndimage.fourier_gaussian(np.fft.rfftn(noise), length_mm / FIELD_SPACING, n=shape[-1])
    field = np.fft.irfftn(spectrum, shape, axes=(0, 1, 2))
    return ((field - field.mean()) / field.std()).astype(np.float32)


def individual_shape(
    shape: tuple[int, ...], centre: tuple[float, ...], rng: np.random.Generator
) -> np.ndarray:
    """Draw a person's size, proportions and folds: each voxel's (X, Y, Z, 3) place in the template."""
    affine = centred_affine(shape, FIELD_SPACING, centre)
    # The template is larger than most heads.
    scales = rng.normal(0.92, 0.025) * rng.normal(1, 0.02, 3)
    velocity = [1.5 * smooth_noise(shape, 16, rng) + 0.9 * smooth_noise(shape, 6, rng) for _ in range(3)]
    return displace((grid_points(shape, affine) - centre) / scales + centre, flow(np.array(velocity)), affine)
