"""Histograms of overlapping cells of a volume, and the cells in which a cohort changes most surely.

Max-pooling keeps one voxel in eight, so the encoder cannot count how much fluid a region holds. These can.
They are logarithms, so that small and large ventricles that grow at one rate change them alike.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

LEVELS = 8
SIZE, EDGE, STEP = 64, 8, 4
"""In voxels: the volume's edge, a cell's edge, and the distance from one cell to the next."""
PLACES = (8, 15, 15)
"""The cells of one hemisphere. The last along the first axis lie across the midline."""
CELLS, KEPT = math.prod(PLACES), 96
FLOOR = 0.01
"""Added to a share, since the logarithm of next to nothing is all noise."""


def levels_of(volumes: Tensor) -> Tensor:
    """Return even steps from just above the background of these volumes to their brightest tissue."""
    values = volumes[..., ::2, ::2, ::2].flatten(1)
    low, high = values.amin(1).mean(), values.quantile(0.99, dim=1).mean()
    return low + (high - low) * torch.arange(1, LEVELS + 1, device=volumes.device) / LEVELS


def _darker(values: Tensor, levels: Tensor) -> Iterator[Tensor]:
    """Yield a soft yes or no for each value, one level at a time, which keeps them in the cache."""
    steepness = 3 / (levels[1] - levels[0])
    scaled = values * steepness
    return ((level - scaled).sigmoid_() for level in (levels * steepness).unbind())


def all_log_shares(images: Tensor, levels: Tensor) -> Tensor:
    """Return (B, CELLS, levels): the log of the share of a cell and its mirror image below a level."""
    volumes = images.reshape(-1, 1, SIZE, SIZE, SIZE)
    blocks = torch.cat([functional.avg_pool3d(each, STEP) for each in _darker(volumes, levels)], 1)
    shares = functional.avg_pool3d((blocks + blocks.flip(2)) / 2, EDGE // STEP, 1)
    return (shares[:, :, : PLACES[0]].flatten(2).mT + FLOOR).log()


def log_shares(images: Tensor, cells: Tensor, levels: Tensor) -> Tensor:
    """Return `all_log_shares` of some `cells`, without reading the others."""
    places = (cells // (PLACES[1] * PLACES[2]), cells // PLACES[2] % PLACES[1], cells % PLACES[2])
    x, y, z = (place[:, None] * STEP + torch.arange(EDGE, device=cells.device) for place in places)
    x = torch.cat([x, SIZE - 1 - x], 1)
    voxels = (x[:, :, None, None] * SIZE + y[:, None, :, None]) * SIZE + z[:, None, None, :]
    values = images.flatten(1).index_select(1, voxels.flatten()).unflatten(1, (len(cells), -1))
    return (torch.stack([each.mean(2) for each in _darker(values, levels)], 2) + FLOOR).log()


def surest_cells(slopes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the numbers of the `KEPT` cells whose change is most alike among subjects, and their emphasis.

    Args:
        slopes: (subjects, CELLS, levels), each subject's yearly change of `all_log_shares`.
    """
    mean = slopes.mean(0)
    spread = torch.einsum("sck,scl->ckl", slopes - mean, slopes - mean) / len(slopes)
    variance = spread.diagonal(dim1=1, dim2=2)
    variance += 0.1 * variance.mean(1, keepdim=True) + 0.01 * variance.mean() + torch.finfo().tiny
    ratio, cells = (mean * torch.linalg.solve(spread, mean)).sum(1).topk(KEPT)
    return cells, (ratio / ratio[0]).nan_to_num()
