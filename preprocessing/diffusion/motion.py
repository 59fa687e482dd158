"""Where the head lay in each volume, and how eddy currents sheared it along the phase-encoding axis."""

import numpy as np
from nibabel.affines import apply_affine
from scipy.linalg import null_space, polar

from ..algorithms.affine_fit import RIGID, Moving, Target, fit
from ..algorithms.sampling import grid_points, in_view, resample
from .mutual_information import Image, fit_by_mutual_information
from .series import Series

SAMPLES = 20_000
LEVELS = ((4.0, False), (2.5, True), (2.0, True))
"""The smoothing in millimetres, and whether eddy currents are fitted."""
ISOTROPIC_SHARE = 0.7
MEDIAN_OF = 32


def random_points(region: np.ndarray, affine: np.ndarray, count: int = SAMPLES) -> np.ndarray:
    """Return random places (N, 3) in `region`. Voxel centres would favour shifts by whole voxels."""
    rng = np.random.default_rng(0)
    points = rng.choice(grid_points(region.shape, affine)[region], count)
    return points + rng.uniform(-0.5, 0.5, points.shape) @ affine[:3, :3].T


def _eddy_generators(direction: np.ndarray) -> np.ndarray:
    """Return the generators of the three maps that move points along `direction` by their position."""
    return np.array([np.outer([*direction, 0], axis) for axis in np.eye(4)[:3]])


def head_rotation(matrix: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return the rotation in a map that eddy currents have changed only along `direction`."""
    across = null_space(direction[None]).T
    axes, rows = np.array([*across, np.cross(*across)]), across @ matrix[:3, :3]
    return axes.T @ polar(np.array([*rows, np.cross(*rows)]))[0]


def _standardised(samples: np.ndarray) -> np.ndarray:
    return samples / np.maximum(samples.mean(1, keepdims=True), 1e-12)


def _register_to_median(
    series: Series, indices: np.ndarray, points: np.ndarray, weighted: bool
) -> np.ndarray:
    """Register the volumes at `indices` to their median. Return the maps from its position into each."""
    maps = np.tile(np.eye(4), (len(indices), 1, 1))
    with_eddy = np.concatenate([RIGID, _eddy_generators(series.phase_direction)])
    for level, (sigma, eddy) in enumerate(LEVELS):
        images = [Moving(series.volumes[each], series.affine, sigma) for each in indices]
        places = [apply_affine(matrix, points) for matrix in maps]
        values = _standardised(np.array(list(map(Moving.values, images, places))))
        visible = np.array([in_view(series.volumes.shape[1:], series.affine, each, sigma) for each in places])
        median, used = np.median(values, 0), visible.mean(0) > 0.9
        if weighted and level == len(LEVELS) - 1:
            # Where the signal depends on the direction, a difference from the median is no movement.
            spread = np.median(abs(values - median), 0)
            used &= spread <= np.quantile(spread[used], ISOTROPIC_SHARE)
        generators = with_eddy if eddy and weighted else RIGID
        for index, image in enumerate(images if len(images) > 1 else []):
            target = Target(points[used & visible[index]], median[used & visible[index]])
            maps[index] = fit(target, image, maps[index], generators, 0.03, steps=8)[0]
    return maps


def estimate_motion(series: Series, region: np.ndarray) -> np.ndarray:
    """Return (N, 4, 4) maps from the b0s' common position into each volume. `region` holds the brain."""
    points, maps = random_points(region, series.affine), np.empty((len(series.volumes), 4, 4))
    b0s, weighted = np.flatnonzero(series.gradients.values == 0), np.flatnonzero(series.gradients.values > 0)
    medians = []
    for indices in (b0s, weighted):
        maps[indices] = _register_to_median(series, indices, points, weighted=indices is weighted)
        views = [(series.volumes[i], np.linalg.solve(maps[i], series.affine)) for i in indices[:MEDIAN_OF]]
        median = np.median([resample(*view, region.shape, series.affine) for view in views], 0)
        medians.append(Image(median, series.affine))
    maps[weighted] = (
        maps[weighted] @ fit_by_mutual_information(medians[0], region, medians[1], np.zeros(3))[0]
    )
    return maps
