"""LNE as in Ouyang et al. 2022: reconstruction, ProtoNCE and progression losses, on batches by cluster."""

from ..autoencoder import Autoencoder, LNELoss
from ..losses import ProgressionLoss, ProtoNCELoss
from ..networks import Decoder, Encoder
from ..objective import Method
from ..sampler import ClusterBatchSampler


def build(
    encoder: Encoder, *, lambda_proto: float, lambda_prog: float, neighbours: int, unit_length: bool
) -> Method:
    return assemble(encoder, lambda_proto, lambda_prog, neighbours, unit_length, other_subjects_only=False)


def assemble(
    encoder: Encoder,
    lambda_proto: float,
    lambda_prog: float,
    neighbours: int,
    unit_length: bool,
    other_subjects_only: bool,
) -> Method:
    loss = LNELoss(
        proto_nce=ProtoNCELoss(unit_length=unit_length),
        progression=ProgressionLoss(neighbours=neighbours),
        lambda_proto=lambda_proto,
        lambda_prog=lambda_prog,
        other_subjects_only=other_subjects_only,
    )
    return Method(Autoencoder(encoder, Decoder()), loss, ClusterBatchSampler)
