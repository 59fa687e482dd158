"""LNE as in Ouyang et al. 2022: reconstruction, ProtoNCE and progression losses, on batches by cluster."""

from ..autoencoder import lne_method
from ..networks import Encoder
from ..objective import Method
from ..sampler import ClusterBatchSampler


def build(
    encoder: Encoder, *, lambda_proto: float, lambda_prog: float, neighbours: int, unit_length: bool
) -> Method:
    """Return Eq. 7 on batches by cluster."""
    return lne_method(encoder, ClusterBatchSampler, lambda_prog, neighbours, lambda_proto, unit_length)
