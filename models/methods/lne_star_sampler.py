"""LNE* on batches by cluster, without the ProtoNCE loss."""

from ..autoencoder import lne_method
from ..networks import Encoder
from ..objective import Method
from ..sampler import ClusterBatchSampler


def build(encoder: Encoder, *, lambda_prog: float, neighbours: int, unit_length: bool) -> Method:
    """Return Eq. 1 + Eq. 6 on batches by cluster."""
    return lne_method(encoder, ClusterBatchSampler, lambda_prog, neighbours, unit_length=unit_length)
