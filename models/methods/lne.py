"""Longitudinal Neighbourhood Embedding, from a start that measures tissue, with an ageing axis as z0."""

from ..ageing.anchor import Anchor, AnchoredLoss
from ..ageing.histogram_start import FA_LEVELS, FIXED_BLOCKS, T1W_LEVELS, start_from_histograms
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
    other_subjects_only: bool = False,
    histogram_start: bool = False,
    lambda_anchor: float = 0,
    ageing_axis: bool = False,
    modality: str = "t1w",
    pretrained: bool = False,
) -> Method:
    """The keywords' defaults give the paper's method. The train config says which additions are on."""
    if histogram_start and pretrained:
        encoder.blocks[:FIXED_BLOCKS].requires_grad_(False)
    elif histogram_start:
        start_from_histograms(encoder, T1W_LEVELS if modality == "t1w" else FA_LEVELS)
    method = assemble(encoder, lambda_proto, lambda_prog, neighbours, unit_length, other_subjects_only)
    if histogram_start and lambda_anchor:
        method.network.anchor = anchor = Anchor(encoder.parameters())
        method = method._replace(loss=AnchoredLoss(method.loss, anchor, lambda_anchor=lambda_anchor))
    return method._replace(ageing_axis=ageing_axis)
