"""Finding corrupted volumes: those that the others' tensors do not predict, and those full of noise."""

import math
from itertools import combinations

import numpy as np

from ..algorithms.non_local_means import noise_level
from .gradients import Gradients

MAX_NOISE = 2.0
"""As a multiple of the median volume's."""
MAX_SLICE_ERROR = 0.12
"""A slice's mean departure from the prediction, in log signal."""
MAX_MISFIT = 2.0
"""A volume's root mean square departure, as a multiple of the median volume's."""
MIN_MISFIT = 0.05
MAX_CHOICES = 3000
SMALL_SLICE = 0.25
"""As a share of the largest slice's tissue. Pulsation darkens a slice of brainstem in any series."""


def noisy_volumes(volumes: np.ndarray, gradients: Gradients, brain: np.ndarray) -> np.ndarray:
    """Tell which volumes are blank, or far rougher than the others of their kind."""
    noise = np.array([noise_level(volume, brain) for volume in volumes])
    signal = np.array([volume[brain].mean() for volume in volumes])
    weighted = gradients.values > 0
    usual = np.where(weighted, np.median(noise[weighted]), np.median(noise[~weighted]))
    return (signal < 0.1 * np.median(signal)) | (noise > MAX_NOISE * np.maximum(usual, 0.01 * signal))


def _scores(logs: np.ndarray, slices: np.ndarray, design: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return each volume's departure from the fit to the `kept`, where 1 is the most that passes."""
    weights = design @ np.linalg.pinv(design[kept])
    variance = np.square(weights).sum(1)
    # A residual's standard deviation. It is 0 for a volume that nothing else predicts, such as a lone b0.
    spread = np.sqrt(np.where(kept, 1 - variance, 1 + variance).clip(0))
    scale = np.divide(1, spread, where=spread > 0.3, out=np.zeros_like(spread))
    errors = (logs - weights.astype(np.float32) @ logs[kept]) * scale[:, None].astype(np.float32)
    worst = np.zeros(len(logs))
    for volume, (error, slice_numbers) in enumerate(zip(errors, slices, strict=True)):
        sizes = np.bincount(slice_numbers)
        large = sizes >= SMALL_SLICE * sizes.max()
        worst[volume] = abs(np.bincount(slice_numbers, error)[large] / sizes[large]).max()
    misfit = np.sqrt(np.square(errors).mean(1))
    usual = np.median(misfit[kept & (scale > 0)]) if (kept & (scale > 0)).any() else np.inf
    return np.maximum(worst / MAX_SLICE_ERROR, misfit / (MAX_MISFIT * max(usual, MIN_MISFIT)))


def outlier_volumes(signal: np.ndarray, slices: np.ndarray, gradients: Gradients) -> np.ndarray:
    """Tell which volumes (N,) a tensor fitted to the others does not predict.

    Ever more volumes are left out, until the rest agree. A corrupted volume makes its neighbours in direction
    look bad too, so with few volumes every choice is tried, and each that went is judged again at the end.

    Args:
        signal: (N, V), the aligned volumes in the brain's tissue.
        slices: (N, V), the slice in which each of those samples was acquired.
    """
    logs = np.log(np.maximum(signal, 0.05 * np.median(signal, 1, keepdims=True) + 1e-12))
    design, kept = gradients.design(), np.ones(len(signal), bool)
    means = logs.mean(1, dtype=float)
    gram, dropped_count = np.cov(logs) + np.outer(means, means), 0

    def misfit(without: tuple[int, ...]) -> float:
        rest = np.delete(np.arange(len(logs)), without)
        residual = np.eye(len(rest)) - design[rest] @ np.linalg.pinv(design[rest])
        return float((residual * gram[np.ix_(rest, rest)]).sum())

    while (scores := _scores(logs, slices, design, kept) * kept).max() > 1:
        dropped_count += 1
        if math.comb(len(logs), dropped_count) <= MAX_CHOICES:
            kept = ~np.isin(
                np.arange(len(logs)), min(combinations(range(len(logs)), dropped_count), key=misfit)
            )
        else:
            kept[scores.argmax()] = False
    return ~kept & (_scores(logs, slices, design, kept) > 1)
