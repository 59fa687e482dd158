"""LNE* (Ouyang et al. 2021): reconstruction and progression losses, on random batches."""

from ..autoencoder import lne_method
from ..networks import Encoder
from ..objective import Method
from ..sampler import RandomBatchSampler


def build(encoder: Encoder, *, lambda_prog: float, neighbours: int) -> Method:
    """Return Eq. 1 + Eq. 6 on random batches."""
    return lne_method(encoder, RandomBatchSampler, lambda_prog, neighbours)
