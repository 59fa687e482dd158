"""MoCo (He et al. 2020): contrast against a queue of other subjects' keys from a momentum encoder."""

import torch
from torch import Tensor, nn

from ..contrastive import (
    PROJECTED_SIZE,
    MomentumNetwork,
    Projected,
    checked_temperature,
    info_nce,
    subjects_of_scans,
)
from ..networks import Encoder
from ..objective import Method, Objective, Pairs

NOBODY = -1


class Queue(nn.Module):
    """The latest `size` keys and their subjects, the newest first. An empty place is `NOBODY`'s."""

    keys: Tensor
    owners: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        if size < 1:
            raise ValueError(f"queue_size must be positive, got {size}")
        self.register_buffer("keys", torch.zeros(size, PROJECTED_SIZE))
        self.register_buffer("owners", torch.full((size,), NOBODY))

    def push(self, keys: Tensor, owners: Tensor) -> None:
        """Add keys (S, 128) and their subjects (S,), and drop the oldest."""
        self.keys = torch.cat([keys, self.keys])[: len(self.keys)]
        self.owners = torch.cat([owners, self.owners])[: len(self.owners)]


class QueueContrastLoss(Objective):
    """InfoNCE against the other subjects' keys in the batch and in the queue. A call adds to the queue."""

    def __init__(self, queue: Queue, *, temperature: float) -> None:
        super().__init__()
        self.queue = queue
        self.temperature = checked_temperature(temperature)

    def terms(self, output: Projected, pairs: Pairs, *, held_out: bool = False) -> dict[str, Tensor]:
        """Return `loss`. The queue stays as it is."""
        filled = self.queue.owners != NOBODY
        queued = self.queue.owners[filled]
        # Held-out subjects are numbered apart, and none of them is in the queue.
        queued = torch.full_like(queued, NOBODY) if held_out else queued
        keys = torch.cat([output.key, self.queue.keys[filled]])
        owners = torch.cat([subjects_of_scans(pairs, len(output.key)), queued])
        return {"loss": info_nce(output, pairs, keys, owners, self.temperature)}

    def forward(self, output: Projected, pairs: Pairs) -> Tensor:
        """Return the loss of a training batch, and add its keys to the queue."""
        loss = super().forward(output, pairs)
        self.queue.push(output.key, subjects_of_scans(pairs, len(output.key)))
        return loss


def build(encoder: Encoder, *, temperature: float, momentum: float, queue_size: int) -> Method:
    """Return MoCo. The queue is a part of the network, so that checkpoints hold it."""
    queue = Queue(queue_size)
    loss = QueueContrastLoss(queue, temperature=temperature)
    network = MomentumNetwork(encoder, momentum)
    network.queue = queue
    return Method(network, loss, moves_together=False)
