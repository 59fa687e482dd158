"""Denoising by Marchenko-Pastur PCA (Veraart et al. 2016), on many patches at once.

dipy's `mppca` takes one patch at a time, and minutes: see `benchmarks/diffusion.py`.
"""

import math

import numpy as np
import torch

STRIDE = 2
"""Patches start at every other voxel along each axis, so about 16 of them share a voxel."""
PATCHES_AT_ONCE = 256


def _above_noise(variances: torch.Tensor, samples: int) -> torch.Tensor:
    """Tell which ascending eigenvalues (P, N) are signal.

    The noise is the longest run of the smallest whose range is no wider than the law allows for their mean.
    """
    count = torch.arange(1, variances.shape[1] + 1)
    means = variances.cumsum(1) / count
    fits = variances - variances[:, :1] <= 4 * (count / samples).sqrt() * means
    noise = means.gather(1, (fits * count).argmax(1, keepdim=True))
    return variances > (1 + math.sqrt(len(count) / samples)) ** 2 * noise


def denoise(volumes: np.ndarray, head: np.ndarray) -> np.ndarray:
    """Return (N, X, Y, Z) volumes, of which each patch in `head` keeps only its components above noise."""
    edge = min(max(5, math.floor(math.cbrt(len(volumes) + 1)) + 1), *head.shape)
    index = torch.arange(head.size).view(head.shape)
    starts = [sorted({*range(0, size - edge, STRIDE), size - edge}) for size in head.shape]
    corners, offsets = index[np.ix_(*starts)].flatten(), index[:edge, :edge, :edge].flatten()
    corners = corners[torch.from_numpy(head.flatten())[corners + index[(edge // 2,) * 3]]]
    rows = torch.from_numpy(volumes).flatten(1).T.contiguous()
    total, weights = torch.zeros_like(rows), torch.zeros(len(rows))
    for batch in corners.split(PATCHES_AT_ONCE):
        voxels = batch[:, None] + offsets
        patches = rows[voxels].double()
        mean = patches.mean(1, keepdim=True)
        patches -= mean
        variances, components = torch.linalg.eigh(patches.mT @ patches / len(offsets))
        signal = _above_noise(variances, len(offsets))
        weight = 1 / (1 + signal.sum(1))
        clean = patches @ (components * signal[:, None] @ components.mT) + mean
        total.index_add_(0, voxels.flatten(), (clean * weight[:, None, None]).flatten(0, 1).float())
        weights.index_add_(0, voxels.flatten(), weight.repeat_interleave(len(offsets)))
    covered = weights > 0
    rows[covered] = (total[covered] / weights[covered, None]).clamp_(min=0)
    return rows.T.reshape(volumes.shape).contiguous().numpy()
