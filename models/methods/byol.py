"""BYOL (Grill et al. 2020): from one visit, predict a momentum encoder's view of the other."""

from torch import Tensor, nn

from ..contrastive import PROJECTED_SIZE, MomentumTarget, Projected, both_ways, projector, unit
from ..networks import LATENT_SIZE, Encoder
from ..objective import Method, Objective, Pairs


class BYOL(nn.Module):
    """Only the trained side has a predictor, and no gradient reaches the target."""

    def __init__(self, encoder: Encoder, *, momentum: float) -> None:
        super().__init__()
        self.encoder = encoder
        self.projector = projector(LATENT_SIZE)
        self.predictor = projector(PROJECTED_SIZE)
        self.target = MomentumTarget(nn.Sequential(encoder, self.projector), momentum)

    def forward(self, images: Tensor) -> Projected:
        z = self.encoder(images)
        keys = self.target(images, nn.Sequential(self.encoder, self.projector))
        return Projected(z, unit(self.predictor(self.projector(z))), keys)


class PredictionLoss(Objective):
    """The squared distance of each scan's prediction from its partner's target. There are no negatives."""

    def terms(self, output: Projected, pairs: Pairs, *, held_out: bool = False) -> dict[str, Tensor]:
        predicted, targets = both_ways(output, pairs)
        return {"loss": (predicted - targets).square().sum(1).mean()}


def build(encoder: Encoder, *, momentum: float) -> Method:
    return Method(BYOL(encoder, momentum=momentum), PredictionLoss(), moves_together=False)
