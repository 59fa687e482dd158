"""Random numbers and linear filters for batches of cubes (B, N, N, N) that span the volumes' 192 mm.

A filter is one matrix for each axis, in a cosine basis. So each cube of a batch can have its own, a blur can
be negative, and a shift of part of a voxel blurs nothing. MONAI's transforms can do none of these.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

EDGE_MM = 192


def places(size: int, device: torch.device) -> Tensor:
    """Return the centres (size,) of the voxels along an edge, in millimetres from the cube's middle."""
    return ((torch.arange(size, device=device) + 0.5) / size - 0.5) * EDGE_MM


def _cosines(positions: Tensor, waves: int) -> Tensor:
    angles = math.pi * (positions / EDGE_MM + 0.5)
    return torch.cos(angles[..., None] * torch.arange(waves, device=positions.device))


def along_axes(cubes: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Apply one matrix to each axis. A matrix is (M, N), or (B, M, N) if each cube has its own."""
    for matrix in matrices:
        cubes = (cubes.flatten(2).mT @ matrix.mT).unflatten(1, cubes.shape[2:])
    return cubes


def sampler(size: int, positions: Tensor, variance: Tensor | float) -> Tensor:
    """Return the matrices (..., M, size) that blur a line by `variance` mm² and read it at M `positions`."""
    waves = torch.arange(size, device=positions.device)
    gain = torch.exp(-0.5 * variance * (math.pi * waves / EDGE_MM) ** 2) * (1 + (waves > 0)) / size
    return (_cosines(positions, size) * gain[..., None, :]) @ _cosines(places(size, waves.device), size).T


def smoothed(cubes: Tensor, variance: Tensor | float, size: int | None = None) -> Tensor:
    """Blur by a Gaussian of `variance` mm², one or one a cube, onto a grid of `size`. Negative sharpens."""
    variance = variance.reshape(-1, 1) if isinstance(variance, Tensor) else variance
    edge = cubes.shape[-1]
    return along_axes(cubes, [sampler(edge, places(size or edge, cubes.device), variance)] * 3)


def slope(cubes: Tensor, variance: float) -> Tensor:
    """Return the gradient (B, 3, N, N, N) of the `smoothed` cubes, for each millimetre."""
    size = cubes.shape[-1]
    before, at, after = (sampler(size, places(size, cubes.device) + by, variance) for by in (-0.5, 0, 0.5))
    filters = [[after - before if other == axis else at for other in range(3)] for axis in range(3)]
    return torch.stack([along_axes(cubes, matrices) for matrices in filters], 1)


def displaced(maps: Tensor, displacement: Tensor) -> Tensor:
    """Read maps (B, C, N, N, N) at each voxel's place plus a `displacement` (B, 3, N, N, N) in mm."""
    line = places(maps.shape[-1], maps.device)
    grid = (torch.stack(torch.meshgrid(line, line, line, indexing="ij")) + displacement) / (EDGE_MM / 2)
    return functional.grid_sample(maps, grid.flip(1).movedim(1, -1), align_corners=False)


class Draws:
    """Random values for each of `count` cubes of edge `size`. One seed gives one sequence."""

    def __init__(self, count: int, size: int, seed: int, device: torch.device) -> None:
        self.count, self.size, self.device = count, size, device
        self.generator = torch.Generator(device).manual_seed(seed)

    def normal(self, *shape: int) -> Tensor:
        """Return standard normal values (count, *shape)."""
        return torch.randn((self.count, *shape), generator=self.generator, device=self.device)

    def between(self, low: float, high: float, shape: Sequence[int] = (1, 1, 1)) -> Tensor:
        """Return uniform values (count, *shape): by default one for each cube."""
        return low + (high - low) * torch.rand(
            (self.count, *shape), generator=self.generator, device=self.device
        )

    def field(self, waves: int = 5) -> Tensor:
        """Return smooth cubes of variance about 1, from so many cosines an axis. Long waves dominate."""
        squares = torch.arange(waves, device=self.device) ** 2
        amplitude = 1 / (1 + (squares[:, None, None] + squares[:, None] + squares) / 4)
        amplitude /= (amplitude.square().sum() / 6).sqrt()
        basis = _cosines(places(self.size, self.device), waves)
        return along_axes(self.normal(waves, waves, waves) * amplitude, [basis] * 3)

    def displacement(self, waves: int, least: float, most: float) -> Tensor:
        """Return smooth vectors (count, 3, N, N, N), whose deviation along an axis is in this range."""
        return torch.stack([self.field(waves) for _ in range(3)], 1) * self.between(least, most)[:, None]
