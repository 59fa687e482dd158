"""Weights under which the paper's encoder measures how much CSF, grey and white matter each region has.

Random filters answer to folds and edges, which differ between people and shift between visits. Amounts of
tissue do neither, and a few dozen subjects are too few to learn them from.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..networks import Encoder

LINEAR_SHIFT = 2.0
"""A batch norm's shift that keeps a channel on the activation's straight part."""
FIXED_BLOCKS = 2
"""A bin is a small difference of large ramps, which a few steps of Adam would undo."""
FILTER_NORMS = (1.0, 50.0, 5.0, 5.0)
"""Batch norm ignores a filter's length, but Adam's steps do not grow with it: long filters turn slowly."""


def _kernel(*taps: float) -> Tensor:
    line = torch.tensor(taps)
    return line[:, None, None] * line[:, None] * line


def _bins(levels: Tensor) -> Tensor:
    """Return the mix (8, 8) of ramps that start at the `levels` which gives a tent at each level."""
    steps = -torch.eye(len(levels)).diff(dim=0) / levels.diff()[:, None]
    return -torch.nn.functional.pad(steps, (0, 0, 1, 1)).diff(dim=0)


@torch.no_grad()
def start_from_histograms(encoder: Encoder, centres: Sequence[float]) -> None:
    """Set the weights, and stop the first two blocks from learning.

    Block 1 gives ramps of the brightest and of the darkest voxel in each 2³, block 2 mixes them into bins,
    and blocks 3 and 4 smooth those. The darkest voxels' bins are negated, so pooling finds their least
    instead of their most. Spare channels hold the bins negated or mixed, for block 4 to learn from.

    Args:
        centres: of the eight bins, as z-scores. A modality's `histogram_levels` suit its volumes.
    """
    levels = torch.tensor(centres)
    bins = torch.block_diag(_bins(levels), -_bins(levels))
    signs = torch.tensor([1.0, -1.0]).repeat_interleave(len(levels))
    carried = torch.eye(32)
    mixes = (
        signs[:, None],
        torch.cat([bins, -bins]),
        torch.cat([carried, -carried[:16], torch.randn(16, 32)]),
        torch.eye(16, 64),
    )
    kernels = (_kernel(0, 1, 0), _kernel(1, 2, 1), _kernel(1, 2, 1), _kernel(1, 1, 1))
    shifts = (-signs * levels.repeat(2), LINEAR_SHIFT, LINEAR_SHIFT, LINEAR_SHIFT)
    blocks: Any = encoder.blocks
    for block, mix, kernel, shift, length in zip(blocks, mixes, kernels, shifts, FILTER_NORMS, strict=True):
        filters = mix[..., None, None, None] * kernel
        block.conv.weight.copy_(length * filters / filters.flatten(1).norm(dim=1).view(-1, 1, 1, 1, 1))
        block.norm.bias.copy_(torch.as_tensor(shift))
    blocks[:FIXED_BLOCKS].requires_grad_(False)
