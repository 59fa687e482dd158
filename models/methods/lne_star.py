"""LNE* (Ouyang et al. 2021): reconstruction and progression losses, on random batches."""

from ..networks import Encoder
from ..objective import Method
from ..sampler import RandomBatchSampler
from . import lne_paper


def build(encoder: Encoder, *, lambda_prog: float, neighbours: int) -> Method:
    paper = lne_paper.build(
        encoder, lambda_proto=0, lambda_prog=lambda_prog, neighbours=neighbours, unit_length=True
    )
    return paper._replace(sampler=RandomBatchSampler)
