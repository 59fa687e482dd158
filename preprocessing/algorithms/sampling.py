"""Interpolating and smoothing voxel grids, with positions and widths in millimetres."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage
from torch.nn import functional

from .device import CPU, computing_on, for_products, on_device

FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
SPLINE_MARGIN = 12
COLUMNS_AT_ONCE = 16
PLANES_AT_ONCE = 4
FEWEST_POINTS_FOR_GPU = 200_000
"""For fewer, copying the image there takes longer than sampling it here."""


def _as_float_tensor(voxels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.require(voxels, np.result_type(voxels, np.float32), ["C", "W"]))


def grid_points(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """Return the world position of every voxel, as (X, Y, Z, 3)."""
    x, y, z = (np.arange(size)[:, None] * affine[:3, axis] for axis, size in enumerate(shape))
    return (x[:, None, None] + y[:, None] + affine[:3, 3]) + z


def centred_affine(
    shape: tuple[int, ...], spacing: float | np.ndarray, centre: tuple[float, ...]
) -> np.ndarray:
    """Return the affine of an RAS grid whose middle lies at `centre`."""
    return from_matvec(spacing * np.eye(3), np.array(centre) - spacing * (np.array(shape) - 1) / 2)


def _filtered(voxels: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply each of three axes by its matrix. These are banded, so most of each is left out."""
    source = _as_float_tensor(voxels)
    result = for_products(source)
    for matrix in matrices:
        # Each product takes the first axis and puts it last, so three of them restore the order.
        lines, weights = result.flatten(1).T, on_device(matrix).to(result.dtype)
        result = result.new_empty(*result.shape[1:], matrix.shape[1])
        for start in range(0, matrix.shape[1], COLUMNS_AT_ONCE):
            columns = slice(start, start + COLUMNS_AT_ONCE)
            used = np.abs(matrix[:, columns]).sum(axis=1) > 0
            band = slice(int(used.argmax()), len(used) - int(used[::-1].argmax()))
            torch.mm(lines[:, band], weights[band, columns], out=result.flatten(0, 1)[:, columns])
    return result.to(source.dtype).cpu().numpy()


def _spline_coefficients(voxels: np.ndarray, order: int) -> np.ndarray:
    """Return scipy's `spline_filter` of `voxels` in a margin of zeros, by three faster products."""
    impulses = [np.eye(length, length + 2 * SPLINE_MARGIN, SPLINE_MARGIN) for length in voxels.shape]
    matrices = [ndimage.spline_filter1d(each, order, mode="grid-constant") for each in impulses]
    # Denormal numbers are slow.
    return _filtered(voxels, [np.where(np.abs(each) < 1e-9, 0, each) for each in matrices])


def _to_unit(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """Return the (3, 4) map from the world to `grid_sample`'s −1 to 1 across a grid, last axis first."""
    sizes = np.array(shape[-3:])
    return (from_matvec(np.diag(2 / sizes), 1 / sizes - 1) @ np.linalg.inv(affine))[[2, 1, 0]]


def _interpolated(source: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """Return (..., X, Y, Z) voxels at (..., 3) places in `grid_sample`'s units."""
    grid = places.to(source.dtype).reshape(1, 1, 1, -1, 3)
    values = functional.grid_sample(source.view(1, -1, *source.shape[-3:]), grid, align_corners=False)
    return values.view((*source.shape[:-3], *places.shape[:-1]))


def sample(voxels: np.ndarray, affine: np.ndarray, points: np.ndarray, order: int = 1) -> np.ndarray:
    """Interpolate `voxels` at (..., 3) world `points` with a spline of `order`; outside the grid is 0.

    At order 1, `voxels` may have leading channel axes, and the result then has them too.
    """
    if order != 1:
        indices = np.moveaxis(apply_affine(np.linalg.inv(affine), points), -1, 0)
        coefficients, indices = _spline_coefficients(voxels, order), indices + SPLINE_MARGIN
        return ndimage.map_coordinates(coefficients, indices, None, order, "grid-constant", prefilter=False)
    to_unit = _to_unit(voxels.shape, affine)
    places = torch.from_numpy(points.reshape(-1, 3) @ to_unit[:, :3].T).add_(torch.from_numpy(to_unit[:, 3]))
    with computing_on(CPU) if len(places) < FEWEST_POINTS_FOR_GPU else nullcontext():
        values = _interpolated(on_device(_as_float_tensor(voxels)), on_device(places).view(points.shape))
    return values.cpu().numpy()


def resample(voxels: np.ndarray, affine: np.ndarray, shape: tuple[int, ...], grid: np.ndarray) -> np.ndarray:
    """Interpolate linearly onto a grid of `shape` whose affine is `grid`, a slab at a time."""
    source, to_unit = on_device(np.require(voxels, np.float32, ["C", "W"])), _to_unit(voxels.shape, affine)
    to_unit = to_unit @ grid
    slab = on_device(grid_points((PLANES_AT_ONCE, *shape[1:]), to_unit))
    step = on_device(np.tile(to_unit[:, 0], (shape[2], 1)))
    slabs = [_interpolated(source, slab + start * step) for start in range(0, shape[0], PLANES_AT_ONCE)]
    return torch.cat(slabs, -3).cpu().numpy()[..., : shape[0], :, :]


def in_view(shape: tuple[int, ...], affine: np.ndarray, points: np.ndarray, margin: float = 0) -> np.ndarray:
    """Tell which of the (..., 3) world `points` lie `margin` millimetres inside a grid's outer voxels."""
    inside = np.ones(points.shape[:-1], bool)
    for row, size, border in zip(np.linalg.inv(affine), shape, margin / voxel_sizes(affine), strict=False):
        index = points @ row[:3] + row[3]
        inside &= (index >= border) & (index <= size - 1 - border)
    return inside


def crop(affine: np.ndarray, box: tuple[slice, ...]) -> np.ndarray:
    """Return the affine of the part of a grid that `box` cuts out."""
    return affine @ from_matvec(np.eye(3), [span.start for span in box])


def blur_and_thin(
    voxels: np.ndarray, affine: np.ndarray, sigma: float | np.ndarray, spacing: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Smooth with a Gaussian of `sigma` millimetres, evaluated only every `spacing` along finer axes.

    Returns:
        The result and its affine. `sigma` is one value, or one for each voxel axis.
    """
    sizes = voxel_sizes(affine)
    steps, starts, matrices = np.maximum(spacing / sizes, 1), [], []
    for length, step, width in zip(voxels.shape, steps, np.maximum(sigma / sizes, 1e-3), strict=True):
        count = int(np.ceil((length - 1) / step)) + 1
        starts.append((length - 1 - (count - 1) * step) / 2)
        margin = int(4 * width + step) + 1
        distance = np.arange(-margin, length + margin)[:, None] - (starts[-1] + step * np.arange(count))
        weights = np.exp(-0.5 * (distance / width) ** 2) * (np.abs(distance) <= 4 * width)
        matrices.append((weights / weights.sum(axis=0))[margin:-margin])
    return _filtered(voxels, matrices), affine @ from_matvec(np.diag(steps), starts)


def blur(voxels: np.ndarray, affine: np.ndarray, sigma: float | np.ndarray) -> np.ndarray:
    """Smooth with a Gaussian of `sigma` millimetres, on the same grid."""
    return blur_and_thin(voxels, affine, sigma, 0)[0]


def low_pass(
    voxels: np.ndarray, affine: np.ndarray, resolution: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Blur an image to a `resolution` in millimetres (FWHM), allowing for the blur of its own voxels.

    Returns:
        The result, on a grid no finer than it needs, and that grid's affine.
    """
    missing = np.sqrt(np.maximum(resolution**2 - voxel_sizes(affine) ** 2, 0))
    return blur_and_thin(voxels, affine, missing / FWHM_PER_SIGMA, 0.375 * resolution)
