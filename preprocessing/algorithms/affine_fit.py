"""Gauss-Newton fitting of an affine map between a fixed set of samples and a moving image."""

from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.linalg import expm, polar

from .sampling import blur_and_thin, sample

# A step is a weighted sum of generators. The first six span the rigid motions, all twelve the affine maps.
_UNIT = np.eye(16).reshape(4, 4, 4, 4)
_AXIS_PAIRS = ((0, 1), (0, 2), (1, 2))
AFFINE = np.array(
    [_UNIT[axis, 3] for axis in range(3)]
    + [_UNIT[i, j] - _UNIT[j, i] for i, j in _AXIS_PAIRS]
    + [_UNIT[axis, axis] for axis in range(3)]
    + [_UNIT[i, j] + _UNIT[j, i] for i, j in _AXIS_PAIRS]
)
RIGID = AFFINE[:6]


class Target(NamedTuple):
    """The fixed image, as intensities (N,) at world points (N, 3)."""

    points: np.ndarray
    values: np.ndarray


class Moving:
    """The moving image, smoothed by `sigma` millimetres."""

    def __init__(self, voxels: np.ndarray, affine: np.ndarray, sigma: float) -> None:
        self.voxels, self.affine = blur_and_thin(voxels, affine, sigma, spacing=sigma)

    def values(self, points: np.ndarray) -> np.ndarray:
        """Return the intensities (N,) at world points (N, 3)."""
        return sample(self.voxels, self.affine, points).astype(np.float64)


def rigid_part(matrix: np.ndarray, centre: tuple[float, ...]) -> np.ndarray:
    """Return the rigid map nearest to `matrix` that agrees with it at `centre`."""
    rotation, _ = polar(matrix[:3, :3])
    return from_matvec(rotation, apply_affine(matrix, centre) - rotation @ centre)


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return Pearson's r, or 0 if either side is constant."""
    first, second = first - first.mean(), second - second.mean()
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / scale) if scale > 0 else 0.0


def fit(
    target: Target,
    moving: Moving,
    start: np.ndarray,
    generators: np.ndarray,
    tolerance: float,
    steps: int = 40,
) -> tuple[np.ndarray, float]:
    """Refine `start`, a map from the target's points into `moving`, to raise their correlation.

    Each step regresses the target on the moving samples, a constant, and the samples' derivatives
    along `generators`. It stops once no point moves by `tolerance` millimetres, or after `steps`.

    Returns:
        The map and its correlation.
    """
    homogeneous = np.column_stack([target.points, np.ones(len(target.points))])
    matrix, points = start, apply_affine(start, target.points)
    with_gradient = np.stack([moving.voxels, *np.gradient(moving.voxels)])
    for _ in range(steps):
        samples = sample(with_gradient, moving.affine, points)
        gradient = samples[1:].T @ np.linalg.solve(moving.affine[:3, :3], matrix[:3, :3])
        by_entry = (gradient[:, :, None] * homogeneous[:, None, :]).reshape(-1, 12)
        derivatives = by_entry @ generators[:, :3].reshape(-1, 12).T
        design = np.column_stack([samples[0], homogeneous[:, 3], derivatives])
        gain, _, *step = np.linalg.lstsq(design.T @ design, design.T @ target.values)[0]
        if gain <= 0:
            break
        velocity = np.tensordot(np.array(step) / gain, generators, 1)
        # Beyond about 10 mm the linear model says nothing, so longer steps are cut to that.
        reach = np.abs(homogeneous @ velocity.T).max()
        matrix = matrix @ expm(velocity * 10 / max(reach, 10))
        points = apply_affine(matrix, target.points)
        if reach < tolerance:
            break
    return matrix, correlation(target.values, moving.values(points))
