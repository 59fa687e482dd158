"""The network that measures tissue, and the 1024 features that are read from its maps."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..precision import ExactConv3d, exact_product
from .cubes import EDGE_MM, places, sampler
from .drift import DIRECTIONS
from .tissue import CELLS, KINDS, signal_of

CPU = torch.device("cpu")
FEATURE_SHAPE = (KINDS, 4, 8, 8)
BRAIN_MM, VENTRICLES_MM = ((0, 62), (-80, 80), (-52, 70)), ((0, 36), (-50, 50), (-24, 32))
"""The boxes that a hemisphere's cells fill, from the middle of the volume."""
BRAIN_BLUR, VENTRICLE_BLUR = 5.0**2, 2.0**2


class TissueMapper(nn.Module):
    """Z-scored volumes (B, 1, 64, 64, 64) to their `tissue_amounts`, whatever the scanner.

    One branch looks at the whole volume coarsely, to tell its contrast and bias field. That sets the filters
    of the other, which sees only a few centimetres. It so learns from every cell of every volume, and cannot
    tell a cohort's heads apart by heart.

    Attributes:
        is_learning: the whole volume's summary is standardised by its batch, and the statistics follow.
    """

    position: Tensor
    centre: Tensor
    variance: Tensor

    def __init__(self) -> None:
        super().__init__()
        edges, fine, coarse = 16, 32, 48
        self.edges, self.place = ExactConv3d(1, edges, 4, 2, 1), ExactConv3d(3, fine, 1)
        self.texture, self.region = ExactConv3d(edges, fine, 1), ExactConv3d(fine, coarse, 2, 2)
        self.scanner = nn.Sequential(
            ExactConv3d(edges + fine + coarse, 64, 1), nn.SiLU(), ExactConv3d(64, coarse, 1)
        )
        self.context, self.context_mix = ExactConv3d(coarse, coarse, 3, 1, 1), ExactConv3d(coarse, coarse, 1)
        self.tuning, self.local_tuning = ExactConv3d(coarse, 2 * edges, 1), ExactConv3d(coarse, fine, 1)
        self.cells, self.output = ExactConv3d(edges, fine, 3, 2, 1), ExactConv3d(fine, KINDS, 1)
        self.neighbours = nn.Sequential(
            ExactConv3d(fine, fine, 3, 1, 1), nn.SiLU(), ExactConv3d(fine, fine, 1)
        )
        line = places(CELLS, CPU) / (EDGE_MM / 2)
        self.register_buffer("position", torch.stack(torch.meshgrid(line.abs(), line, line, indexing="ij")))
        self.register_buffer("centre", torch.zeros(edges + fine + coarse))
        self.register_buffer("variance", torch.ones(edges + fine + coarse))
        self.is_learning = False
        self._initialise()

    @torch.no_grad()
    def _initialise(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Conv3d) and layer not in [*self.scanner]:
                nn.init.kaiming_normal_(layer.weight)
        # The first filters start narrow and steep, with their bends spread over the tissues' levels.
        taper = torch.tensor([0.6, 2, 2, 0.6])
        self.edges.weight *= taper[:, None, None] * taper[:, None] * taper
        nn.init.uniform_(self.edges.bias, -1, 1)  # type: ignore[arg-type]
        for weight in nn.ModuleList([self.tuning, self.local_tuning, self.output]).parameters():
            weight.zero_()

    def forward(self, volumes: Tensor) -> Tensor:
        """Return the maps (B, KINDS, CELLS, CELLS, CELLS)."""
        edges, place = self.edges(signal_of(volumes[:, 0])[:, None] - 0.8), self.place(self.position[None])

        pooled = functional.avg_pool3d(functional.silu(edges), 2)
        texture = functional.silu(self.texture(pooled) + place)
        regions = functional.silu(self.region(texture))
        summary = torch.cat([each.mean([2, 3, 4], keepdim=True) for each in [pooled, texture, regions]], 1)
        scanner = self.scanner(
            functional.batch_norm(summary, self.centre, self.variance, training=self.is_learning)
        )
        context = functional.silu(self.context(regions) + scanner)
        context = context + functional.silu(self.context_mix(context))

        gain, shift = (0.3 * self.tuning(scanner)).chunk(2, 1)
        cells = self.cells(functional.silu(torch.addcmul(shift, edges, 1 + gain)))
        cells = cells + functional.interpolate(self.local_tuning(context), scale_factor=2.0) + place
        cells = functional.silu(cells)
        return 0.3 * self.output(cells + self.neighbours(cells))


def _readers(axis: int) -> Tensor:
    """Return each kind's matrix (KINDS, M, CELLS) that reads its map at its cells along an axis."""
    matrices, count = [], FEATURE_SHAPE[1 + axis]
    for box, blur in [(BRAIN_MM, BRAIN_BLUR)] * (KINDS - 1) + [(VENTRICLES_MM, VENTRICLE_BLUR)]:
        low, high = box[axis]
        matrix = sampler(CELLS, low + (high - low) * (torch.arange(count) + 0.5) / count, blur)
        matrices.append((matrix + matrix.flip(1)) / 2 if axis == 0 else matrix)
    return torch.stack(matrices)


class TissueCells(nn.Module):
    """Maps of `tissue_amounts` to (B, *FEATURE_SHAPE): 256 cells of each kind, left and right averaged.

    The ventricles' are logarithms, so that small and large ones that grow at one rate change alike.

    Attributes:
        typical: what is subtracted, so that a typical head has 0.
    """

    across: Tensor
    forwards: Tensor
    upwards: Tensor
    typical: Tensor

    def __init__(self) -> None:
        super().__init__()
        for axis, name in enumerate(("across", "forwards", "upwards")):
            self.register_buffer(name, _readers(axis))
        self.register_buffer("typical", torch.zeros(FEATURE_SHAPE))

    def forward(self, maps: Tensor) -> Tensor:
        """Return the cells, which vary between people by about a half."""
        for matrix in [self.across, self.forwards, self.upwards]:
            maps = exact_product(maps.flatten(3).mT, matrix.mT).unflatten(2, maps.shape[3:])
        ventricles = 0.1 * (maps[:, -1:].relu() + 0.03).log()
        return 16 * torch.cat([maps[:, :-1], ventricles], 1) - self.typical


class TissueNetwork(nn.Module):
    """The encoder's network once it has learned anatomy: volumes to (B, *FEATURE_SHAPE).

    Attributes:
        mixing: the part that a method's loss trains. It starts as the identity, and since it sees only the
            amounts of tissue, it cannot bring the scanner back.
        drift: the `drift_of` the cells, for changes that should not move a brain age. Only a head reads it.
    """

    drift: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.mapper, self.cells = TissueMapper(), TissueCells()
        self.mixing = ExactConv3d(KINDS, KINDS, 3, 1, 1, bias=False)
        nn.init.dirac_(self.mixing.weight)
        self.register_buffer("drift", torch.zeros(DIRECTIONS, math.prod(FEATURE_SHAPE)))

    def forward(self, volumes: Tensor) -> Tensor:
        """Return the features of z-scored volumes (B, 1, 64, 64, 64)."""
        return self.mixing(self.cells(self.mapper(volumes)))
