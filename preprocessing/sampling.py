"""Reading a voxel grid at positions given in millimetres."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage


def grid_points(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """Return the world position of every voxel, as (X, Y, Z, 3)."""
    return apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def sample(voxels: np.ndarray, affine: np.ndarray, points: np.ndarray, order: int = 1) -> np.ndarray:
    """Interpolate `voxels` at (..., 3) world `points` with a spline of `order`; outside the grid is 0."""
    indices = np.moveaxis(apply_affine(np.linalg.inv(affine), points), -1, 0)
    return ndimage.map_coordinates(voxels, indices, order=order, mode="grid-constant")


def in_view(shape: tuple[int, ...], affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Tell which of the (..., 3) world `points` lie between a grid's outermost voxel centres."""
    indices = apply_affine(np.linalg.inv(affine), points)
    return ((indices >= 0) & (indices <= np.array(shape) - 1)).all(axis=-1)


def crop(affine: np.ndarray, box: tuple[slice, ...]) -> np.ndarray:
    """Return the affine of the part of a grid that `box` cuts out."""
    return affine @ from_matvec(np.eye(3), [span.start for span in box])


def blur(voxels: np.ndarray, affine: np.ndarray, sigma: float | np.ndarray) -> np.ndarray:
    """Smooth with a Gaussian of `sigma` millimetres, one value or one for each voxel axis."""
    return ndimage.gaussian_filter(voxels, sigma / voxel_sizes(affine), mode="constant")


def low_pass(voxels: np.ndarray, affine: np.ndarray, resolution: float) -> np.ndarray:
    """Widen each voxel's footprint to a full width at half maximum of `resolution` millimetres."""
    missing = np.sqrt(np.maximum(resolution**2 - voxel_sizes(affine) ** 2, 0))
    return blur(voxels, affine, missing / np.sqrt(8 * np.log(2)))
