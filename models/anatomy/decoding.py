"""What a decoder needs before and after its blocks to undo a `TissueNetwork`.

The features say only how a head departs from a typical one, so the typical head is in these parameters.
They are flat, so that an optimiser treats them as it does a bias.
"""

import math

import torch
from torch import Tensor, nn

from .network import FEATURE_SHAPE
from .tissue import KINDS

WHOLE_SHAPE = (32, 4, 4, 4)


class BothHemispheres(nn.Module):
    """The features (B, 1024) to a map of the whole head (B, *WHOLE_SHAPE), with a code for each `place`."""

    def __init__(self) -> None:
        super().__init__()
        self.place = nn.Parameter(0.5 * torch.randn(math.prod(WHOLE_SHAPE)))

    def forward(self, features: Tensor) -> Tensor:
        """Mirror the cells, and make each 2³ of them channels."""
        half = features.reshape(-1, *FEATURE_SHAPE)
        whole = torch.cat([half.flip(2), half], 2).view(-1, KINDS, 4, 2, 4, 2, 4, 2)
        return whole.permute(0, 1, 3, 5, 7, 2, 4, 6).flatten(1, 4) + self.place.view(WHOLE_SHAPE)


class Detail(nn.Module):
    """Give each voxel of smooth volumes (B, 1, 64, 64, 64) a gain and an offset, alike left and right."""

    def __init__(self) -> None:
        super().__init__()
        self.gain, self.offset = nn.Parameter(torch.ones(64**3 // 2)), nn.Parameter(torch.zeros(64**3 // 2))

    def forward(self, volumes: Tensor) -> Tensor:
        """Return the volumes with the sharp edges that they share."""
        halves = torch.stack([self.gain, self.offset]).view(2, 32, 64, 64)
        gain, offset = torch.cat([halves.flip(1), halves], 1)
        return gain * volumes + offset
