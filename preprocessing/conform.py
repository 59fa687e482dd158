"""Conforming a raw scan to what the steps assume: air at 0, and a size that a worker can hold."""

import numpy as np
import torch
from nibabel.affines import from_matvec, voxel_sizes
from torch.nn import functional

from .scan import affine_of, voxels_of

MAX_WORKING_VOXELS = 320**3


def air_level(voxels: np.ndarray) -> float:
    """Return the value of air in a scan that was shifted below zero, as z-scoring does, and else 0.

    Such a scan is negative inside the head too. One that is only padded or noisy below zero is not.
    """
    middle = voxels[tuple(slice(int(0.3 * size), int(0.7 * size) + 1) for size in voxels.shape)]
    if np.percentile(middle, 1) >= 0:
        return 0.0
    faces = np.concatenate([voxels.take([0, -1], axis).ravel() for axis in range(3)])
    return min(float(np.median(faces)), 0.0)


def conform(image: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return a scan's voxels, with air at 0 and none below, and its affine. A huge scan is averaged down."""
    affine, voxels = affine_of(image), voxels_of(image)
    factors = np.ones(3, int)
    while np.prod(voxels.shape // factors) > MAX_WORKING_VOXELS:
        factors[np.argmin(voxel_sizes(affine) * factors)] += 1
    if factors.max() > 1:
        voxels = functional.avg_pool3d(torch.from_numpy(voxels)[None], factors.tolist())[0].numpy()
        affine = affine @ from_matvec(factors * np.eye(3), (factors - 1) / 2)
    voxels -= air_level(voxels)
    return voxels.clip(min=0, out=voxels), affine
