"""LNE* with the ProtoNCE loss, on random batches."""

from ..autoencoder import lne_method
from ..networks import Encoder
from ..objective import Method
from ..sampler import RandomBatchSampler


def build(
    encoder: Encoder, *, lambda_proto: float, lambda_prog: float, neighbours: int, unit_length: bool
) -> Method:
    """Return Eq. 7 on random batches."""
    return lne_method(encoder, RandomBatchSampler, lambda_prog, neighbours, lambda_proto, unit_length)
