"""N4 bias field estimation (Tustison et al. 2010), with ITK's defaults.

On a grid, its B-spline fit is three matrix products. `benchmarks/bias.py` shows that this finds the field
of ITK's filter many times as fast.
"""

import numpy as np
from scipy import ndimage
from scipy.interpolate import BSpline

from ..errors import UnusableScanError
from .masks import bounding_box, foreground

BINS = 200
PADDED_BINS = 512
BIAS_FWHM = 0.15
WIENER_NOISE = 0.01
CONVERGED_BELOW = 0.001


def bias_field(
    voxels: np.ndarray, spacing: np.ndarray, resolution: float = 5.0, levels: int = 3, iterations: int = 30
) -> np.ndarray:
    """Return the multiplicative bias field of an (X, Y, Z) scan. Its geometric mean in the foreground is 1.

    It is fitted to samples `resolution` apart. That and the voxels' `spacing` (3,) are in millimetres.
    """
    tissue = foreground(voxels)
    box = bounding_box(tissue)
    shape = np.array(voxels[box].shape)
    if shape.min() < 4:
        raise UnusableScanError(f"the foreground is only {voxels[box].shape} voxels: this is not a 3D head")
    coarse = np.clip(np.round(shape * spacing / resolution), 4, shape)
    samples = ndimage.zoom(voxels[box], coarse / shape, order=1)
    inside = ndimage.zoom(tissue[box].astype(np.float32), coarse / shape, order=1) > 0.99
    if not inside.any():
        raise UnusableScanError("the image holds no solid tissue to estimate a bias field from")
    log_field = log_bias_field(samples, inside, levels, iterations)
    log_field = ndimage.zoom(log_field, shape / coarse, np.float32, order=1, mode="nearest")
    log_field -= log_field[tissue[box]].mean()
    margins = [(span.start, size - span.stop) for span, size in zip(box, voxels.shape, strict=True)]
    return np.exp(np.pad(log_field, margins, mode="edge"))


def sharpened(values: np.ndarray) -> np.ndarray:
    """Return each log intensity's expected true value, if bias has blurred their histogram by a Gaussian."""
    if np.ptp(values) == 0:
        return values
    width, first = np.ptp(values) / (BINS - 1), (PADDED_BINS - BINS) // 2
    position = (values - values.min()) / width + first
    below, bins = position.astype(int), np.arange(PADDED_BINS)
    share = position - below
    histogram = np.bincount(below, 1 - share, PADDED_BINS) + np.bincount(below + 1, share, PADDED_BINS)

    fwhm = BIAS_FWHM / width
    distance = np.minimum(bins, PADDED_BINS - bins)
    gaussian = 2 * np.sqrt(np.log(2) / np.pi) / fwhm * 2 ** (-4 * (distance / fwhm) ** 2)
    blur = np.fft.rfft(gaussian).real
    true = np.maximum(np.fft.irfft(np.fft.rfft(histogram) * blur / (blur**2 + WIENER_NOISE)), 0)
    total, weight = np.fft.irfft(np.fft.rfft([true * bins, true]) * blur)
    expected = np.divide(total, weight, out=bins.astype(float), where=weight > 1e-9)
    return values.min() + width * (np.interp(position, bins, expected) - first)


def _along_axes(array: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    for matrix in matrices:
        array = np.tensordot(array, matrix, (0, 0))
    return array


def log_bias_field(voxels: np.ndarray, inside: np.ndarray, levels: int, iterations: int) -> np.ndarray:
    """Return the log of the bias field of `voxels`, which must be positive `inside`."""
    logs = np.log(voxels[inside], dtype=float)
    field, residual = np.zeros(voxels.shape), np.zeros(voxels.shape)
    for spans in 2 ** np.arange(levels):
        knots = np.arange(-3.0, spans + 4)
        bases = [BSpline.design_matrix(np.linspace(0, spans, n), knots, 3).toarray() for n in voxels.shape]
        # The approximation of Lee, Wolberg and Shin (1997): each control point is a weighted mean of what
        # the samples in its reach would each have it be.
        votes = [basis**3 / (basis**2).sum(axis=1, keepdims=True) for basis in bases]
        weight = np.maximum(_along_axes(inside.astype(float), [basis**2 for basis in bases]), 1e-30)
        for _ in range(iterations):
            corrected = logs - field[inside]
            residual[inside] = corrected - sharpened(corrected)
            step = _along_axes(_along_axes(residual, votes) / weight, [basis.T for basis in bases])
            field += step
            change = np.exp(step[inside])
            if change.std() < CONVERGED_BELOW * change.mean():
                break
    return field
