"""LNE* on batches by cluster, without the ProtoNCE loss."""

from ..networks import Encoder
from ..objective import Method
from . import lne_paper


def build(encoder: Encoder, *, lambda_prog: float, neighbours: int, unit_length: bool) -> Method:
    return lne_paper.build(
        encoder, lambda_proto=0, lambda_prog=lambda_prog, neighbours=neighbours, unit_length=unit_length
    )
