"""Histograms of small cells of a volume, and the cells in which a cohort changes most surely.

Max-pooling keeps one voxel in eight, so the encoder cannot count how much fluid a region holds. These can.
"""

import torch
from torch import Tensor
from torch.nn import functional

LEVELS = 8
EDGE, SIDE = 4, 16
"""A cell's edge in voxels, and the volume's in cells."""
HALF = SIDE**3 // 2
KEPT = 128
"""Cells of one hemisphere."""
SHARPNESS = 4
"""The power of a cell's signal-to-noise ratio that becomes its emphasis."""


def cell_voxels() -> Tensor:
    """Return (2, HALF, EDGE³) indices into a flat volume: the left cells, and their mirror images."""
    index = torch.arange((SIDE * EDGE) ** 3).view((SIDE * EDGE,) * 3)
    sides = torch.stack([index, index.flip(0)])[:, : SIDE * EDGE // 2]
    return sides.unfold(1, EDGE, EDGE).unfold(2, EDGE, EDGE).unfold(3, EDGE, EDGE).reshape(2, HALF, -1)


def levels_of(volumes: Tensor) -> Tensor:
    """Return even steps from just above the background of these volumes to their brightest tissue."""
    values = volumes[..., ::2, ::2, ::2].flatten(1)
    low, high = values.amin(1).mean(), values.quantile(0.99, dim=1).mean()
    return low + (high - low) * torch.arange(1, LEVELS + 1, device=volumes.device) / LEVELS


def shares_above(images: Tensor, voxels: Tensor, levels: Tensor) -> Tensor:
    """Return (B, cells, levels): the share of a cell and its mirror image that is brighter than a level."""
    steepness = 3 / (levels[1] - levels[0])
    values = images.flatten(1)[:, voxels] * steepness
    return (values[:, :, :, None] - levels[:, None] * steepness).sigmoid().mean(4).mean(1)


def surest_cells(slopes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the numbers of the `KEPT` cells whose change is most alike among subjects, and their emphasis.

    Args:
        slopes: (subjects, HALF, levels), each subject's yearly change of `shares_above`.
    """
    mean = slopes.mean(0)
    spread = torch.einsum("sck,scl->ckl", slopes - mean, slopes - mean) / len(slopes)
    variance = spread.diagonal(dim1=1, dim2=2)
    variance += 0.1 * variance.mean(1, keepdim=True) + 0.01 * variance.mean() + torch.finfo().tiny
    ratio = (mean * torch.linalg.solve(spread, mean)).sum(1).view(1, 1, SIDE // 2, SIDE, SIDE)
    # A cell's neighbours vouch for it. Two box filters of 2 make one of 1, 2, 1.
    ratio = functional.pad(ratio, (1,) * 6, mode="replicate")
    ratio, cells = functional.avg_pool3d(functional.avg_pool3d(ratio, 2, 1), 2, 1).flatten().topk(KEPT)
    return cells, (ratio / ratio[0]).nan_to_num() ** SHARPNESS
