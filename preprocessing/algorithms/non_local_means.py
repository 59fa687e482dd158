"""Non-local means denoising.

It is our own for speed: `benchmarks/recipes.py` times the recipe with it beside the one with ANTs'.
"""

from itertools import product

import numpy as np
import torch
from torch.nn import functional

from .device import current_gpu, on_device
from .masks import bounding_box, foreground

MAD_PER_SIGMA = 0.6745
BLOCK = 40
PLANES = 4


def denoise(voxels: np.ndarray, search_radius: int = 1, strength: float = 1.0) -> np.ndarray:
    """Return a denoised copy of an (X, Y, Z) scan. `strength` is the bandwidth over the scan's own noise."""
    tissue, result = foreground(voxels), torch.tensor(voxels)
    sigma = noise_level(voxels, tissue)
    if sigma > 0:
        box = bounding_box(tissue, margin=search_radius + 1)
        result[box] = sigma * non_local_means(on_device(result[box] / sigma), strength, search_radius).cpu()
    return result.numpy()


def noise_level(voxels: np.ndarray, tissue: np.ndarray) -> float:
    """Estimate the noise's standard deviation from the finest diagonal Haar coefficients in `tissue`."""
    # A few planes at a time, so that the differences stay in the cache.
    parts = [np.zeros(0, voxels.dtype)]
    for start in range(0, len(voxels) - 1, PLANES):
        slab, inside = voxels[start : start + PLANES + 1], tissue[start : start + PLANES + 1]
        detail = np.diff(np.diff(np.diff(slab, axis=0), axis=1), axis=2)
        parts.append(np.abs(detail[inside[1:, 1:, 1:] & inside[:-1, :-1, :-1]]))
    sizes = np.sort(np.concatenate(parts))
    middle = sizes[(sizes.size - 1) // 2 : sizes.size // 2 + 1] / np.sqrt(8)
    return float(middle.mean()) / MAD_PER_SIGMA if sizes.size else 0.0


def non_local_means(voxels: torch.Tensor, bandwidth: float, radius: int) -> torch.Tensor:
    """Average each voxel with those within `radius`, weighted by exp(−d² / 2·bandwidth²).

    d² is the mean squared difference of the two voxels' 3³ patches. Edges are replicated.
    """
    if current_gpu():
        return _weighted_means(voxels, bandwidth, radius)
    # A block at a time, with the margin that its patches reach into, so that the work stays in the cache.
    result, margin = torch.empty_like(voxels), radius + 1
    for x, y in product(range(0, voxels.shape[0], BLOCK), range(0, voxels.shape[1], BLOCK)):
        left, back = min(x, margin), min(y, margin)
        block = voxels[x - left : x + BLOCK + margin, y - back : y + BLOCK + margin].contiguous()
        means = _weighted_means(block, bandwidth, radius)
        result[x : x + BLOCK, y : y + BLOCK] = means[left : left + BLOCK, back : back + BLOCK]
    return result


def _weighted_means(voxels: torch.Tensor, bandwidth: float, radius: int) -> torch.Tensor:
    padded = functional.pad(voxels[None], (1,) * 6, mode="replicate")[0]
    total, weights = voxels.clone(), torch.ones_like(voxels)
    for offset in product(range(-radius, radius + 1), repeat=3):
        # Weights are symmetric, so an offset also does the work of its opposite.
        if offset <= (0, 0, 0):
            continue
        here = tuple(slice(max(-step, 0), -step if step > 0 else None) for step in offset)
        there = tuple(slice(max(step, 0), step if step < 0 else None) for step in offset)
        distance = (padded[here] - padded[there]).square_()
        distance = distance[:-2] + distance[1:-1] + distance[2:]
        distance = distance[:, :-2] + distance[:, 1:-1] + distance[:, 2:]
        distance = distance[..., :-2] + distance[..., 1:-1] + distance[..., 2:]
        # The floor keeps exp() away from denormal numbers, which are slow.
        weight = distance.div_(-2 * 27 * bandwidth**2).clamp_(min=-40).exp_()
        for target, source in ((here, there), (there, here)):
            total[target].addcmul_(weight, voxels[source])
            weights[target] += weight
    return total / weights
