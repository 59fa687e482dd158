"""Longitudinal Neighbourhood Embedding, with neighbours from other subjects only."""

from ..networks import Encoder
from ..objective import Method
from .lne_paper import assemble


def build(
    encoder: Encoder,
    *,
    lambda_proto: float,
    lambda_prog: float,
    neighbours: int,
    unit_length: bool,
    other_subjects_only: bool,
) -> Method:
    return assemble(encoder, lambda_proto, lambda_prog, neighbours, unit_length, other_subjects_only)
