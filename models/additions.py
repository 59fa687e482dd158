"""What `lne` adds to the paper's method, as additions to any method."""

from collections.abc import Callable, Sequence

from .ageing.anchor import Anchor
from .ageing.histogram_start import FIXED_BLOCKS, start_from_histograms
from .anatomy.network import TissueNetwork
from .networks import Encoder
from .objective import Method, not_negative


def with_additions(
    encoder: Encoder,
    build: Callable[[Encoder], Method],
    *,
    histogram_start: bool,
    lambda_anchor: float,
    ageing_axis: bool,
    histogram_levels: Sequence[float],
    pretrained: bool,
) -> Method:
    """Build a method with the additions that are on. A `pretrained` encoder keeps its weights.

    The histogram start, and so its anchor, are for the paper's blocks alone. A `TissueNetwork` counts as
    such a start.
    """
    histogram_start = histogram_start and (encoder.network is None or encoder.measures_tissue)
    if histogram_start and isinstance(encoder.network, TissueNetwork):
        encoder.network.mapper.requires_grad_(False)
    elif histogram_start and pretrained:
        encoder.blocks[:FIXED_BLOCKS].requires_grad_(False)
    elif histogram_start:
        start_from_histograms(encoder, histogram_levels)
    method = build(encoder)
    if histogram_start and lambda_anchor and method.learns:
        method.loss.lambda_anchor = not_negative("lambda_anchor", lambda_anchor)
        # As a part of the network it is checkpointed, and moved to the device.
        method.loss.anchor = method.network.anchor = Anchor(encoder.parameters())
    may_learn_start = histogram_start and method.learns and not pretrained
    return method._replace(ageing_axis=ageing_axis, may_learn_start=may_learn_start)
