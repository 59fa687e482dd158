"""No pretraining: the encoder keeps its random weights, and only its batch norms see the scans."""

import torch
from torch import Tensor, nn

from ..autoencoder import Encoded
from ..networks import Encoder
from ..objective import Method, Objective, Pairs


class Untrained(nn.Module):
    """Encode without a gradient. An optimiser needs something to step, and gets a number that stays 0."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.zero = nn.Parameter(torch.zeros(()))

    def forward(self, images: Tensor) -> Encoded:
        """Return z, and an error of 0, for volumes (S, 1, 64, 64, 64)."""
        with torch.no_grad():
            z = self.encoder(images)
        return Encoded(z, self.zero.square().expand(len(z)))


class NoLoss(Objective):
    """The loss of `Untrained`."""

    def terms(self, output: Encoded, pairs: Pairs, *, held_out: bool = False) -> dict[str, Tensor]:
        """Return a `loss` of 0 that has a gradient."""
        return {"loss": pairs.total(output.error)}


def build(encoder: Encoder) -> Method:
    """Return a method that only sets the batch norms' statistics."""
    return Method(Untrained(encoder), NoLoss(), learns=False)
