"""BYOL (Grill et al. 2020): from one visit, predict a momentum encoder's view of the other."""

from torch import Tensor

from ..contrastive import MomentumNetwork, Projected, both_ways
from ..networks import Encoder
from ..objective import Method, Objective, Pairs


class PredictionLoss(Objective):
    """The squared distance of each scan's prediction from its partner's target. There are no negatives."""

    def terms(self, output: Projected, pairs: Pairs, *, held_out: bool = False) -> dict[str, Tensor]:
        """Return `loss`, the mean over both scans of every pair."""
        predicted, targets = both_ways(output, pairs)
        return {"loss": (predicted - targets).square().sum(1).mean()}


def build(encoder: Encoder, *, momentum: float) -> Method:
    """Return BYOL. Only the trained side has a predictor, and no gradient reaches the target."""
    return Method(MomentumNetwork(encoder, momentum, predictor=True), PredictionLoss(), moves_together=False)
