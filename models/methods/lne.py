"""Longitudinal Neighbourhood Embedding, from a start that measures tissue, with an ageing axis as z0."""

from collections.abc import Sequence

from ..ageing.anchor import Anchor, AnchoredLoss
from ..ageing.histogram_start import FIXED_BLOCKS, start_from_histograms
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
    histogram_start: bool,
    lambda_anchor: float,
    ageing_axis: bool,
    histogram_levels: Sequence[float],
    pretrained: bool,
) -> Method:
    """Build the paper's method with the additions that are on. A `pretrained` encoder keeps its weights."""
    if histogram_start and pretrained:
        encoder.blocks[:FIXED_BLOCKS].requires_grad_(False)
    elif histogram_start:
        start_from_histograms(encoder, histogram_levels)
    method = assemble(encoder, lambda_proto, lambda_prog, neighbours, unit_length, other_subjects_only)
    if histogram_start and lambda_anchor:
        method.network.anchor = anchor = Anchor(encoder.parameters())
        method = method._replace(loss=AnchoredLoss(method.loss, anchor, lambda_anchor=lambda_anchor))
    return method._replace(ageing_axis=ageing_axis)
