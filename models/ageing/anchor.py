"""Keeping an encoder near its start, however long it trains."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ..autoencoder import Encoded
from ..objective import Objective, Pairs


class Anchor(nn.Module):
    """Give Σ ‖p − p₀‖² / ‖p₀‖² over the `parameters` that learn, where p₀ is p as it is now and is not 0."""

    start: Tensor
    scale: Tensor

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        super().__init__()
        self.held = [each for each in parameters if each.requires_grad and each.any()]
        self.register_buffer("start", self._now().detach())
        lengths = [each.detach().norm().expand(each.numel()) for each in self.held]
        self.register_buffer("scale", 1 / torch.cat(lengths))

    def _now(self) -> Tensor:
        return torch.cat([each.flatten() for each in self.held])

    def forward(self) -> Tensor:
        return ((self._now() - self.start) * self.scale).square().sum()


class AnchoredLoss(Objective):
    """`loss` + `lambda_anchor` · the `anchor`'s distance."""

    def __init__(self, loss: Objective, anchor: Anchor, *, lambda_anchor: float) -> None:
        super().__init__()
        if lambda_anchor < 0:
            raise ValueError(f"lambda_anchor must not be negative, got {lambda_anchor}")
        self.loss = loss
        self.anchor = anchor
        self.lambda_anchor = lambda_anchor
        self.needs_clusters, self.unit_length = loss.needs_clusters, loss.unit_length

    def terms(self, output: Encoded, pairs: Pairs, *, held_out: bool = False) -> dict[str, Tensor]:
        self.loss.clusterings = self.clusterings
        terms = self.loss.terms(output, pairs, held_out=held_out) | {
            "anchor": self.lambda_anchor * self.anchor()
        }
        return terms | {"loss": terms["loss"] + terms["anchor"]}
