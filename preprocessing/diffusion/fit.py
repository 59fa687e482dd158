"""The whole way from a diffusion series to its FA and principal directions."""

from typing import NamedTuple

import numpy as np
from dipy.core.gradients import gradient_table
from dipy.reconst.dti import TensorModel
from nibabel.affines import apply_affine
from scipy import ndimage

from ..algorithms.sampling import crop, grid_points, resample
from ..errors import UnusableScanError
from ..scan import bounding_box
from ..visit import Visit
from . import anatomy
from .brain import brain_of, within
from .denoise import denoise
from .gradients import Gradients
from .maps import NativeMaps
from .motion import align, head_rotation, some_points
from .outliers import noisy, unpredicted
from .series import Series

MARGIN_MM = 12.0
"""Around the brain: room for movement and distortion."""
TISSUE_DEPTH_MM = 4.0
MIN_SIGNAL = 0.2
"""As a share of the b0's median in the brain."""


class _Samples(NamedTuple):
    """(N, V): each volume's signal at some places, the slice that holds each, and whether it was in view."""

    signal: np.ndarray
    slices: np.ndarray
    seen: np.ndarray


def _read(series: Series, maps: np.ndarray, points: np.ndarray, order: int) -> _Samples:
    shape = len(maps), len(points)
    result = _Samples(np.empty(shape, np.float32), np.empty(shape, np.int16), np.empty(shape, bool))
    last = np.array(series.volumes.shape[1:]) - 1
    for volume, matrix, signal, slices, seen in zip(series.volumes, maps, *result, strict=True):
        indices = apply_affine(np.linalg.solve(series.affine, matrix), points)
        # A volume that eddy currents have stretched is as much darker.
        signal[:] = ndimage.map_coordinates(volume, indices.T, order=order, mode="nearest") * np.linalg.det(
            matrix
        )
        slices[:] = indices.clip(0, last)[:, series.slice_axis].round()
        seen[:] = ((indices >= -0.5) & (indices <= last + 0.5)).all(1)
    return result


def _only(series: Series, kept: np.ndarray) -> Series:
    if not series.gradients.of(kept).fix_a_tensor():
        numbers = ", ".join(map(str, series.numbers[~kept]))
        raise UnusableScanError(
            f"without its corrupted volumes ({numbers}) it has too few directions or no b0"
        )
    return series._replace(
        volumes=series.volumes[kept], gradients=series.gradients.of(kept), numbers=series.numbers[kept]
    )


def _as_the_head_saw_them(series: Series, maps: np.ndarray) -> Gradients:
    rotations = np.array([head_rotation(matrix, series.phase_direction) for matrix in maps])
    return series.gradients._replace(vectors=np.einsum("nji,nj->ni", rotations, series.gradients.vectors))


def _rough_brain(series: Series) -> np.ndarray:
    is_b0 = series.gradients.values == 0
    b0, weighted = (np.median(series.volumes[np.flatnonzero(each)[:15]], 0) for each in (is_b0, ~is_b0))
    return brain_of(b0, weighted, series.affine)


def _without_corrupted(series: Series, maps: np.ndarray, brain: np.ndarray) -> np.ndarray:
    tissue = some_points(~within(~brain, series.affine, TISSUE_DEPTH_MM), series.affine)
    signal, slices, seen = _read(series, maps, tissue, 1)
    level = np.median(signal[series.gradients.values > 0], 0)
    # In fluid the weighted signal is mostly noise.
    usable = seen.all(0) & (level > 0.6 * np.median(level))
    return ~unpredicted(signal[:, usable], slices[:, usable], _as_the_head_saw_them(series, maps))


def fit_series(
    series: Series, t1w: Visit | None = None, mask: np.ndarray | None = None, *, denoising: bool = True
) -> NativeMaps:
    """Correct a series, interpolating each volume once, and fit a tensor by weighted least squares.

    Args:
        t1w: gives the brain's outline and its undistorted shape.
        mask: the brain on the series' grid, in place of any that is found.
    """
    whole, brain = series, _rough_brain(series) if mask is None else mask
    head = within(brain, series.affine, MARGIN_MM)
    box = bounding_box(head)
    series = series._replace(volumes=series.volumes[:, *box], affine=crop(series.affine, box))
    brain, affine = brain[box], series.affine
    series = _only(series, ~noisy(series.volumes, series.gradients, brain))
    if denoising:
        series = series._replace(volumes=denoise(series.volumes, within(brain, affine, MARGIN_MM / 2)))

    maps = align(series, within(brain, affine, MARGIN_MM / 2))
    if not (kept := _without_corrupted(series, maps, brain)).all():
        series, maps = _only(series, kept), maps[kept]

    points, is_b0, shift = (
        grid_points(brain.shape, affine),
        series.gradients.values == 0,
        np.zeros(brain.shape),
    )
    if t1w is not None:
        b0s = series._replace(volumes=series.volumes[is_b0])
        b0 = _read(b0s, maps[is_b0], points.reshape(-1, 3), 1).signal.mean(0).reshape(brain.shape)
        to_b0 = anatomy.fit_rigidly(t1w, b0, affine, brain)
        shift = anatomy.susceptibility(t1w, to_b0, b0, affine, series.phase_axis)
        if mask is None:
            brain = resample(t1w.mask, to_b0 @ t1w.affine, brain.shape, affine) > 0.5
    places = points[brain] + shift[brain][:, None] * affine[:3, series.phase_axis]
    signal, _, seen = _read(series, maps, places, 3)
    gradients, level = _as_the_head_saw_them(series, maps), signal[is_b0].mean(0)
    # Where the mask reaches into bone, a tensor would be fitted to noise and have a high FA.
    known = seen.all(0) & (level > MIN_SIGNAL * np.median(level))
    # A spline rings below 0 beside fluid, and the fit takes a logarithm.
    floor = 0.02 * float(np.median(signal[~is_b0]))
    model = TensorModel(gradient_table(gradients.values, bvecs=gradients.vectors), min_signal=floor)
    tensors = model.fit(signal.T[known])

    brain[brain] = known
    fa, direction = (
        np.zeros(whole.volumes.shape[1:], np.float32),
        np.zeros((*whole.volumes.shape[1:], 3), np.float32),
    )
    fa[box][brain], direction[box][brain] = tensors.fa, tensors.evecs[..., 0]
    some = points[brain][::50]
    moved = [
        np.sqrt(np.square(apply_affine(m, some) - apply_affine(maps[0], some)).sum(1).mean()) for m in maps
    ]
    return NativeMaps(
        fa=fa,
        direction=direction,
        affine=whole.affine,
        motion=dict(zip(series.numbers.tolist(), np.round(moved, 3).tolist(), strict=True)),
        dropped=np.setdiff1d(whole.numbers, series.numbers).tolist(),
        phase_axis=series.phase_axis,
        distortion=None
        if t1w is None
        else float(np.quantile(abs(shift[brain]), 0.99) * np.linalg.norm(affine[:3, series.phase_axis])),
    )
