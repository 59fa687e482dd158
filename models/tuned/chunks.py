"""A batch as a list of small chunks, with channels last in memory.

A chunk stays in the processor's cache from one operation to the next, and the allocator reuses
blocks of its size. A whole batch's activations would be fresh pages from the system each time.
"""

import torch
from torch import Tensor

SCANS_PER_CHUNK = 2
"""The fewest for which torch always picks oneDNN's convolution."""


def split(batch: Tensor) -> list[Tensor]:
    """Return chunks of at least `SCANS_PER_CHUNK` scans, where the batch has that many."""
    count = max(len(batch) // SCANS_PER_CHUNK, 1)
    return list(batch.split([len(batch) // count + (index < len(batch) % count) for index in range(count)]))


def rows(features: Tensor) -> Tensor:
    """View (N, C, X, Y, Z) features as (N·X·Y, Z·C), since long rows make fast loops."""
    return features.permute(0, 2, 3, 4, 1).reshape(-1, features.shape[4] * features.shape[1])


def from_rows(table: Tensor, shape: torch.Size) -> Tensor:
    """Undo `rows` for features of this shape."""
    return table.view(shape[0], *shape[2:], shape[1]).permute(0, 4, 1, 2, 3)
