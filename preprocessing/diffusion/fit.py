"""The whole way from a diffusion series to its FA and principal directions."""

from typing import NamedTuple

import numpy as np
from dipy.core.gradients import gradient_table
from dipy.reconst.dti import TensorFit, TensorModel
from nibabel.affines import apply_affine
from scipy import ndimage

from ..algorithms.masks import bounding_box, dilate, erode
from ..algorithms.sampling import crop, grid_points, resample
from ..errors import UnusableScanError
from ..visit import Visit
from .brain import otsu_brain_mask
from .denoise import denoise
from .gradients import Gradients
from .maps import NativeMaps
from .motion import estimate_motion, head_rotation, random_points
from .outliers import noisy_volumes, outlier_volumes
from .series import Series
from .susceptibility import displacement_field, register_t1w

MARGIN_MM = 12.0
"""Around the brain: room for movement and distortion."""
TISSUE_DEPTH_MM = 4.0
MIN_SIGNAL = 0.2
"""As a share of the b0's median in the brain."""


def fit_series(
    series: Series, t1w: Visit | None = None, mask: np.ndarray | None = None, *, denoising: bool = True
) -> NativeMaps:
    """Correct a series, interpolating each volume once, and fit a tensor by weighted least squares.

    Args:
        t1w: gives the brain's outline and its undistorted shape.
        mask: the brain on the series' grid, in place of any that is found.
    """
    whole, brain = series, _rough_brain(series) if mask is None else mask
    box = bounding_box(dilate(brain, series.affine, MARGIN_MM))
    brain, affine = brain[box], crop(series.affine, box)
    series = series._replace(volumes=series.volumes[:, *box], affine=affine)
    series = _without(series, noisy_volumes(series.volumes, series.gradients, brain))
    head = dilate(brain, affine, MARGIN_MM / 2)
    if denoising:
        series = series._replace(volumes=denoise(series.volumes, head))

    poses = estimate_motion(series, head)
    corrupted = _corrupted_volumes(series, poses, brain)
    if corrupted.any():
        series, poses = _without(series, corrupted), poses[~corrupted]

    points, shift = grid_points(brain.shape, affine), np.zeros(brain.shape)
    if t1w is not None:
        is_b0 = series.gradients.is_b0
        b0s = _sample(series._replace(volumes=series.volumes[is_b0]), poses[is_b0], points.reshape(-1, 3), 1)
        b0 = b0s.signal.mean(0).reshape(brain.shape)
        to_b0 = register_t1w(t1w, b0, affine, brain)
        shift = displacement_field(t1w, to_b0, b0, affine, series.phase_axis)
        if mask is None:
            brain = resample(t1w.mask, to_b0 @ t1w.affine, brain.shape, affine) > 0.5
    phase_step = affine[:3, series.phase_axis]
    tensors, fitted = _fit_tensors(series, poses, points[brain] + shift[brain][:, None] * phase_step)
    brain[brain] = fitted

    shape = whole.volumes.shape[1:]
    fa, direction = np.zeros(shape, np.float32), np.zeros((*shape, 3), np.float32)
    fa[box][brain], direction[box][brain] = tensors.fa, tensors.evecs[..., 0]
    distortion = float(np.quantile(abs(shift[brain]), 0.99) * np.linalg.norm(phase_step))
    return NativeMaps(
        fa=fa,
        direction=direction,
        affine=whole.affine,
        motion=dict(zip(series.numbers.tolist(), _displacements(poses, points[brain][::50]), strict=True)),
        dropped=np.setdiff1d(whole.numbers, series.numbers).tolist(),
        phase_axis=series.phase_axis,
        distortion=None if t1w is None else distortion,
    )


class _Samples(NamedTuple):
    """(N, V): each volume's signal at some places, the slice that holds each, and whether it was in view."""

    signal: np.ndarray
    slices: np.ndarray
    visible: np.ndarray


def _sample(series: Series, poses: np.ndarray, points: np.ndarray, order: int) -> _Samples:
    """Interpolate each volume at (V, 3) points of the head, which its pose maps into it."""
    shape = len(poses), len(points)
    result = _Samples(np.empty(shape, np.float32), np.empty(shape, np.int16), np.empty(shape, bool))
    last = np.array(series.volumes.shape[1:]) - 1
    for volume, pose, signal, slices, visible in zip(series.volumes, poses, *result, strict=True):
        indices = apply_affine(np.linalg.solve(series.affine, pose), points)
        stretch = np.linalg.det(pose)  # A volume that eddy currents have stretched is as much darker.
        signal[:] = ndimage.map_coordinates(volume, indices.T, order=order, mode="nearest") * stretch
        slices[:] = indices.clip(0, last)[:, series.slice_axis].round()
        visible[:] = ((indices >= -0.5) & (indices <= last + 0.5)).all(1)
    return result


def _without(series: Series, corrupted: np.ndarray) -> Series:
    kept = ~corrupted
    gradients = series.gradients.select(kept)
    if not gradients.can_fit_tensor():
        numbers = ", ".join(map(str, series.numbers[corrupted]))
        raise UnusableScanError(
            f"without its corrupted volumes ({numbers}) it has too few directions or no b0"
        )
    return series._replace(volumes=series.volumes[kept], gradients=gradients, numbers=series.numbers[kept])


def _rotated_gradients(series: Series, poses: np.ndarray) -> Gradients:
    rotations = np.array([head_rotation(pose, series.phase_direction) for pose in poses])
    return series.gradients._replace(vectors=np.einsum("nji,nj->ni", rotations, series.gradients.vectors))


def _rough_brain(series: Series) -> np.ndarray:
    is_b0 = series.gradients.is_b0
    b0, weighted = (np.median(series.volumes[np.flatnonzero(each)[:15]], 0) for each in (is_b0, ~is_b0))
    return otsu_brain_mask(b0, weighted, series.affine)


def _corrupted_volumes(series: Series, poses: np.ndarray, brain: np.ndarray) -> np.ndarray:
    tissue = random_points(erode(brain, series.affine, TISSUE_DEPTH_MM), series.affine)
    signal, slices, visible = _sample(series, poses, tissue, 1)
    level = np.median(signal[~series.gradients.is_b0], 0)
    # In fluid the weighted signal is mostly noise.
    usable = visible.all(0) & (level > 0.6 * np.median(level))
    return outlier_volumes(signal[:, usable], slices[:, usable], _rotated_gradients(series, poses))


def _fit_tensors(series: Series, poses: np.ndarray, points: np.ndarray) -> tuple[TensorFit, np.ndarray]:
    """Return the tensors at those of the (V, 3) `points` that have signal, and which those are."""
    signal, _, visible = _sample(series, poses, points, 3)
    gradients = _rotated_gradients(series, poses)
    b0 = signal[gradients.is_b0].mean(0)
    # Where the mask reaches into bone, a tensor would be fitted to noise and have a high FA.
    has_signal = visible.all(0) & (b0 > MIN_SIGNAL * np.median(b0))
    # A spline rings below 0 beside fluid, and the fit takes a logarithm.
    floor = 0.02 * float(np.median(signal[~gradients.is_b0]))
    model = TensorModel(gradient_table(gradients.values, bvecs=gradients.vectors), min_signal=floor)
    return model.fit(signal.T[has_signal]), has_signal


def _displacements(poses: np.ndarray, points: np.ndarray) -> list[float]:
    """Return how far each pose puts the points from where the first does: the RMS, in millimetres."""
    first = apply_affine(poses[0], points)
    distances = [np.sqrt(np.square(apply_affine(pose, points) - first).sum(1).mean()) for pose in poses]
    return np.round(distances, 3).tolist()
