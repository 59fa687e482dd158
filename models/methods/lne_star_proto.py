"""LNE* with the ProtoNCE loss, on random batches."""

from ..networks import Encoder
from ..objective import Method
from ..sampler import RandomBatchSampler
from . import lne_paper


def build(
    encoder: Encoder, *, lambda_proto: float, lambda_prog: float, neighbours: int, unit_length: bool
) -> Method:
    paper = lne_paper.build(
        encoder,
        lambda_proto=lambda_proto,
        lambda_prog=lambda_prog,
        neighbours=neighbours,
        unit_length=unit_length,
    )
    return paper._replace(sampler=RandomBatchSampler)
