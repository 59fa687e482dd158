"""Keeping an encoder near its start, however long it trains."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Anchor(nn.Module):
    """How far `parameters` have moved since this was built. Frozen and all-zero ones are left out."""

    start: Tensor
    scale: Tensor

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        super().__init__()
        self.anchored = [p for p in parameters if p.requires_grad and p.any()]
        self.register_buffer("start", self._flattened().detach())
        lengths = [p.detach().norm().expand(p.numel()) for p in self.anchored]
        self.register_buffer("scale", 1 / torch.cat(lengths))

    def _flattened(self) -> Tensor:
        return torch.cat([p.flatten() for p in self.anchored])

    def forward(self) -> Tensor:
        """Return Σ ‖p − p₀‖² / ‖p₀‖² over the parameter tensors p, each with its start p₀."""
        return ((self._flattened() - self.start) * self.scale).square().sum()
