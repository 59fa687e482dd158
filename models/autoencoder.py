"""Longitudinal Neighbourhood Embedding: the network that is trained, and Eq. 7."""

from typing import NamedTuple

from torch import Tensor, nn

from .losses import ProgressionLoss, ProtoNCELoss, reconstruction
from .networks import Decoder, Encoder
from .objective import Objective, Pairs


class Encoded(NamedTuple):
    """For each of S scans, z (S, 1024) and the mean squared error of its reconstruction (S,)."""

    z: Tensor
    error: Tensor


class Autoencoder(nn.Module):
    """Encode scans, and measure how well they decode."""

    def __init__(self, encoder: Encoder, decoder: Decoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, images: Tensor) -> Encoded:
        z = self.encoder(images)
        return Encoded(z, reconstruction(images, self.decoder(z)))


class LNELoss(Objective):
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
        self.needs_clusters = lambda_proto > 0
        self.unit_length = proto_nce.unit_length

    def terms(self, output: Encoded, pairs: Pairs, *, held_out: bool = False) -> dict[str, Tensor]:
        z1, dz = output.z.index_select(0, pairs.first), pairs.trajectories(output.z)
        terms = {"reconstruction": pairs.total(output.error)}
        loss = terms["reconstruction"]
        if self.needs_clusters:
            terms["proto_nce"] = self.proto_nce(z1, self.clusterings, None if held_out else pairs.number)
            loss = loss + self.lambda_proto * terms["proto_nce"]
        terms["progression"] = self.progression(z1, dz, pairs.subject if self.other_subjects_only else None)
        return {"loss": loss + self.lambda_prog * terms["progression"], **terms}
