"""The mean and covariance of a batch's 3³ patches.

The first convolution is linear in the patch, so these give its batch-norm moments, and their gradients,
without its 16 × 64³ output ever being stored.
"""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

_TAPS = torch.tensor(list(product(range(3), repeat=3)))


def patch_moments(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (27,) mean and (27, 27) covariance, in float64, of zero-padded (B, 1, X, Y, Z) images."""
    strides = torch.tensor(functional.pad(images[0, 0], (2,) * 6).stride())
    offsets = _TAPS @ strides
    lags, lag_of_entry = (offsets[:, None] - offsets).abs().unique(return_inverse=True)
    sums, products = torch.zeros(27, dtype=torch.float64), torch.zeros(27, 27, dtype=torch.float64)
    for image in images[:, 0]:
        # An edge filter's variance is a small difference of these sums, which float32 would blur.
        padded = functional.pad(image, (2,) * 6).double()
        flat = padded.view(-1)
        # Over all of space, the sum of two taps' product depends on their lag alone.
        autocorrelation = torch.stack([flat[: len(flat) - lag].dot(flat[lag:]) for lag in lags.tolist()])
        products += autocorrelation[lag_of_entry]
        sums += flat.sum()
        _remove_outside(padded, sums, products)
    mean = sums / images.numel()
    return mean, products / images.numel() - torch.outer(mean, mean)


_FACES = [
    (axis, side, (_TAPS[:, axis] == 2 + 2 * side).nonzero()[:, 0]) for axis in range(3) for side in (0, -1)
]


def _remove_outside(padded: Tensor, sums: Tensor, products: Tensor) -> None:
    """Take away the patches centred one voxel outside the image, of which nine taps at most reach it."""
    patches = padded.unfold(0, 3, 1).unfold(1, 3, 1).unfold(2, 3, 1).permute(3, 4, 5, 0, 1, 2)
    for axis, side, taps in _FACES:
        # Edges belong to the first face that has them.
        inner = patches[(slice(None),) * 3 + (slice(1, -1),) * axis]
        face = inner.select(3 + axis, side).select(axis, 2 + 2 * side).reshape(9, -1)
        sums[taps] -= face.sum(1)
        products[taps[:, None], taps] -= face @ face.T
