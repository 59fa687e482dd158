"""Longitudinal Neighbourhood Embedding: the network that is trained, and Eq. 7."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .clustering import Clustering
from .losses import ProgressionLoss, ProtoNCELoss, reconstruction, trajectory
from .networks import Decoder, Encoder


class Encoded(NamedTuple):
    """For each of S scans, z (S, 1024) and the mean squared error of its reconstruction (S,)."""

    z: Tensor
    error: Tensor


class Pairs(NamedTuple):
    """B pairs of a batch's scans, each field (B,).

    `first` and `second` index the scans, `subject` tells subjects apart, and `number` is the pair's
    place in its dataset.
    """

    first: Tensor
    second: Tensor
    interval: Tensor
    subject: Tensor
    number: Tensor

    def trajectories(self, z: Tensor) -> Tensor:
        return trajectory(z.index_select(0, self.first), z.index_select(0, self.second), self.interval)


class Autoencoder(nn.Module):
    """Encode scans, and measure how well they decode."""

    def __init__(self, encoder: Encoder, decoder: Decoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, images: Tensor) -> Encoded:
        z = self.encoder(images)
        return Encoded(z, reconstruction(images, self.decoder(z)))


class LNELoss(nn.Module):
    """Eq. 7: reconstruction + λ_proto · ProtoNCE + λ_prog · progression. Set `clusterings` each epoch.

    Args:
        other_subjects_only: take no neighbour from the pair's own subject. False is the paper's choice.
    """

    def __init__(
        self,
        *,
        proto_nce: ProtoNCELoss,
        progression: ProgressionLoss,
        lambda_proto: float,
        lambda_prog: float,
        other_subjects_only: bool,
    ) -> None:
        super().__init__()
        if min(lambda_proto, lambda_prog) < 0:
            raise ValueError(f"the weights must not be negative, got {lambda_proto} and {lambda_prog}")
        self.proto_nce = proto_nce
        self.progression = progression
        self.lambda_proto = lambda_proto
        self.lambda_prog = lambda_prog
        self.other_subjects_only = other_subjects_only
        self.clusterings: list[Clustering] = []

    def terms(self, encoded: Encoded, pairs: Pairs, *, clustered: bool = True) -> dict[str, Tensor]:
        """Return the loss and its three terms. `clustered` says that the clusterings label these pairs."""
        with torch.autocast(encoded.z.device.type, enabled=False):
            # Unlike z[index], index_select adds repeated rows' gradients in a fixed order on a CPU.
            z1, dz = encoded.z.index_select(0, pairs.first), pairs.trajectories(encoded.z)
            errors = encoded.error.index_select(0, pairs.first) + encoded.error.index_select(0, pairs.second)
            proto = self.proto_nce(z1, self.clusterings, pairs.number if clustered else None)
            prog = self.progression(z1, dz, pairs.subject if self.other_subjects_only else None)
            loss = errors.mean() + self.lambda_proto * proto + self.lambda_prog * prog
        return {"loss": loss, "reconstruction": errors.mean(), "proto_nce": proto, "progression": prog}

    def forward(self, encoded: Encoded, pairs: Pairs) -> Tensor:
        return self.terms(encoded, pairs)["loss"]
