"""A head as maps of its tissues, read from a volume's intensities, and what the encoder learns to measure."""

from typing import NamedTuple

import torch
from torch import Tensor

from .cubes import displaced, places, smoothed

CSF, GREY, WHITE = 0.35, 0.9, 1.22
"""Their usual levels in a `signal_of` a T1-weighted volume."""
KINDS, CELLS = 4, 16
"""How many maps `tissue_amounts` gives, and their edge."""
INTERPOLATION = 1.5
"""The variance, in mm², by which displacing a volume blurs it."""
VOXELS = (1, 2, 3)


class Anatomy(NamedTuple):
    """Some heads, each field (B, N, N, N). All but the `signal` are shares of a voxel.

    Attributes:
        tissue: grey or white matter.
        white, deep: how much of that tissue is white matter, and how much is deep grey matter.
    """

    signal: Tensor
    tissue: Tensor
    white: Tensor
    deep: Tensor
    ventricles: Tensor

    def displaced(self, displacement: Tensor) -> "Anatomy":
        """Return the heads, read at each voxel's place plus a `displacement` (B, 3, N, N, N) in mm."""
        return Anatomy(*displaced(torch.stack(self, 1), displacement).unbind(1))


def signal_of(volumes: Tensor) -> Tensor:
    """Return z-scored volumes (B, N, N, N) with a background of 0, and a typical tissue of 1."""
    # The corners tell the background. The least of all voxels would move with each speck of noise.
    voxels, edge = [1, 2, 3], volumes.shape[-1] - 1
    signal = (volumes - volumes[:, ::edge, ::edge, ::edge].amin(voxels, keepdim=True)).relu()
    return signal * (signal.sum(voxels, keepdim=True) / (signal.square().sum(voxels, keepdim=True) + 1e-12))


def middle(size: int, device: torch.device) -> Tensor:
    """Return a soft ellipsoid (size, size, size) around the lateral ventricles and the deep grey matter."""
    line = places(size, device)
    squares = (line[:, None, None] / 38) ** 2 + ((line[:, None] - 2) / 52) ** 2 + ((line - 6) / 26) ** 2
    return (4 * (1.1 - squares)).clamp(0, 1)


def with_even_white(signal: Tensor, white: Tensor) -> Tensor:
    """Divide out a smooth field, so that the signal is `WHITE` wherever the weight `white` is high."""
    mean = (signal * white).sum(VOXELS, keepdim=True) / white.sum(VOXELS, keepdim=True)
    return (
        signal * WHITE * (smoothed(white, 15**2) + 0.005) / (smoothed(signal * white, 15**2) + 0.005 * mean)
    )


def anatomy_of(volumes: Tensor) -> Anatomy:
    """Return the heads in z-scored volumes (B, N, N, N), by thresholds that follow the local white matter."""
    even = signal = smoothed(signal_of(volumes), -INTERPOLATION).relu_()
    for _ in range(2):
        even = with_even_white(even, (10 * (smoothed(even, 2**2) - 1.05)).clamp(1e-6, 1))
    tissue, white = ((even - CSF) / (GREY - CSF)).clamp(0, 1), ((even - GREY) / (WHITE - GREY)).clamp(0, 1)
    inside = middle(volumes.shape[-1], volumes.device)
    return Anatomy(signal, tissue, white, inside * (1 - white), inside * (1 - tissue))


def tissue_amounts(heads: Anatomy) -> Tensor:
    """Return (B, KINDS, CELLS, CELLS, CELLS): where grey matter, white matter, sulci and ventricles are.

    A sulcus is fluid with tissue around it. Fluid outside the brain is left out, since stripping removes it.
    """
    sulci = (smoothed(heads.tissue, 4**2) - heads.tissue).relu() * (1 - 2 * heads.ventricles).relu()
    kinds = (heads.tissue * (1 - heads.white), heads.tissue * heads.white, 3 * sulci, heads.ventricles)
    return torch.stack([smoothed(kind, 4.5**2, CELLS) for kind in kinds], 1)
