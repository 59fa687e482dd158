"""Training a small convolutional network from random weights in few steps."""

import math

import torch
from torch import Tensor, nn

LEARNING_RATE, WARM_UP, WEIGHT_DECAY = 0.01, 0.08, 0.01


class QuickOptimiser:
    """Muon for the hidden filters, where it halves the error of a short run, and AdamW for the rest.

    Args:
        output: the network's last layer.
        steps: how many there will be. The rate warms up, and then falls along a cosine.
    """

    def __init__(self, network: nn.Module, output: nn.Module, steps: int) -> None:
        self.network, self.steps = network, steps
        self.filters = [p for p in network.parameters() if p.ndim > 1 and p is not output.weight]
        # Muon takes only matrices. These share the filters' memory.
        self.matrices = [each.detach().view(len(each), -1) for each in self.filters]
        others = [p for p in network.parameters() if p.ndim == 1 or p is output.weight]
        self.optimisers = [
            torch.optim.Muon(
                self.matrices, weight_decay=WEIGHT_DECAY, momentum=0.9, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY),
        ]

    def step(self, loss: Tensor, number: int) -> None:
        """Take the step of this number, from 0, down the loss."""
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        for matrix, weight in zip(self.matrices, self.filters, strict=True):
            matrix.grad = weight.grad.flatten(1)  # type: ignore[union-attr]
        done = (number + 0.5) / self.steps
        share = min(done / WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * share
            optimiser.step()
        self.network.zero_grad()
