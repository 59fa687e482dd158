"""N4 (Tustison et al. 2010) with ITK's defaults. On a grid, its B-spline fit is three matrix products."""

import numpy as np
from scipy.interpolate import BSpline

BINS = 200
PADDED_BINS = 512
BIAS_FWHM = 0.15
WIENER_NOISE = 0.01
CONVERGED_BELOW = 0.001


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
    gaussian = (
        2 * np.sqrt(np.log(2) / np.pi) / fwhm * 2 ** (-4 * (np.minimum(bins, PADDED_BINS - bins) / fwhm) ** 2)
    )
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
    """Return the log of the shading of `voxels`, which must be positive `inside`."""
    logs, field, residual = (
        np.log(voxels[inside], dtype=float),
        np.zeros(voxels.shape),
        np.zeros(voxels.shape),
    )
    for spans in 2 ** np.arange(levels):
        knots = np.arange(-3.0, spans + 4)
        bases = [
            BSpline.design_matrix(np.linspace(0, spans, size), knots, 3).toarray() for size in voxels.shape
        ]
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
