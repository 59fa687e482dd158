"""MoCo (He et al. 2020): contrast against a queue of other subjects' keys from a momentum encoder."""

import torch
from torch import Tensor, nn

from ..contrastive import (
    PROJECTED_SIZE,
    MomentumTarget,
    Projected,
    checked_temperature,
    info_nce,
    projector,
    subjects_of_scans,
    unit,
)
from ..networks import LATENT_SIZE, Encoder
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
        self.keys = torch.cat([keys, self.keys])[: len(self.keys)]
        self.owners = torch.cat([owners, self.owners])[: len(self.owners)]


class MoCo(nn.Module):
    """Queries come from the encoder and keys from its momentum copy. The queue is saved with the weights."""

    def __init__(self, encoder: Encoder, queue: Queue, *, momentum: float) -> None:
        super().__init__()
        self.encoder = encoder
        self.projector = projector(LATENT_SIZE)
        self.target = MomentumTarget(nn.Sequential(encoder, self.projector), momentum)
        self.queue = queue

    def forward(self, images: Tensor) -> Projected:
        z = self.encoder(images)
        keys = self.target(images, nn.Sequential(self.encoder, self.projector))
        return Projected(z, unit(self.projector(z)), keys)


class QueueContrastLoss(Objective):
    """InfoNCE against the other subjects' keys in the batch and in the queue. A call adds to the queue."""

    def __init__(self, queue: Queue, *, temperature: float) -> None:
        super().__init__()
        self.queue = queue
        self.temperature = checked_temperature(temperature)

    def terms(self, output: Projected, pairs: Pairs, *, held_out: bool = False) -> dict[str, Tensor]:
        filled = self.queue.owners != NOBODY
        earlier = self.queue.owners[filled]
        # Held-out subjects are numbered apart, and none of them is in the queue.
        earlier = torch.full_like(earlier, NOBODY) if held_out else earlier
        keys = torch.cat([output.key, self.queue.keys[filled]])
        owners = torch.cat([subjects_of_scans(pairs, len(output.key)), earlier])
        return {"loss": info_nce(output, pairs, keys, owners, self.temperature)}

    def forward(self, output: Projected, pairs: Pairs) -> Tensor:
        loss = super().forward(output, pairs)
        self.queue.push(output.key, subjects_of_scans(pairs, len(output.key)))
        return loss


def build(encoder: Encoder, *, temperature: float, momentum: float, queue_size: int) -> Method:
    queue = Queue(queue_size)
    loss = QueueContrastLoss(queue, temperature=temperature)
    return Method(MoCo(encoder, queue, momentum=momentum), loss, moves_together=False)
