"""What every way of pretraining has: a network around the encoder, a loss over pairs, and a sampler."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .ageing.anchor import Anchor
from .clustering import Clustering
from .losses import trajectory
from .precision import in_full_precision
from .sampler import ClusterBatchSampler, PairSampler, RandomBatchSampler


class Pairs(NamedTuple):
    """B pairs of a batch's scans, each field (B,).

    `first` and `second` index the scans, `subject` tells subjects apart, and `number` is the pair's
    place in its dataset.
    """

    first: Tensor
    second: Tensor
    interval: Tensor
    subject: Tensor
    number: Tensor

    def ends(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows of the scans' `values` for each pair's earlier and later scan."""
        # Unlike values[index], index_select adds repeated rows' gradients in a fixed order on a CPU.
        return values.index_select(0, self.first), values.index_select(0, self.second)

    def total(self, values: Tensor) -> Tensor:
        """Return the mean over pairs of the sum of their two scans' `values` (S,)."""
        return torch.add(*self.ends(values)).mean()

    def trajectories(self, z: Tensor) -> Tensor:
        """Return each pair's Δz (B, D), per year, from the scans' z (S, D)."""
        return trajectory(*self.ends(z), self.interval)


class Objective(nn.Module):
    """A loss of a network's output, which has the scans' `z`, and of their `Pairs`.

    Attributes:
        clusterings: set at the start of each epoch if the loss or the sampler needs them.
        anchor: if set, `lambda_anchor` times its distance is added to the loss.
        latest: the terms of the last call.
    """

    needs_clusters = False
    unit_length = True
    """Whether it is directions of z that are clustered."""

    def __init__(self) -> None:
        super().__init__()
        self.clusterings: list[Clustering] = []
        self.anchor: Anchor | None = None
        self.lambda_anchor = 0.0
        self.latest: dict[str, Tensor] = {}

    def terms(self, output: Any, pairs: Pairs, *, held_out: bool = False) -> dict[str, Tensor]:
        """Return `loss` and the terms that it is made of. `held_out` pairs are not the training set's."""
        raise NotImplementedError

    def anchored(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return these `terms` with the term `anchor`, if there is one."""
        if self.anchor is None:
            return terms
        distance = self.lambda_anchor * self.anchor()
        return terms | {"loss": terms["loss"] + distance, "anchor": distance}

    @in_full_precision
    def forward(self, output: Any, pairs: Pairs) -> Tensor:
        """Return the loss of a training batch, and keep its terms in `latest`."""
        terms = self.anchored(self.terms(output, pairs))
        self.latest = {name: value.detach() for name, value in terms.items()}
        return terms["loss"]


def not_negative(name: str, weight: float) -> float:
    """Return the weight of a loss term, or raise a ValueError that has its `name`."""
    if weight < 0:
        raise ValueError(f"{name} must not be negative, got {weight}")
    return weight


class Method(NamedTuple):
    """The parts that a trainer is wired from.

    Attributes:
        network: takes a batch of scans. It has an `encoder`, and may have a `decoder`.
        moves_together: a subject's scans share one draw of the augmentation.
        learns: False if the encoder's weights are to stay as they are.
        ageing_axis: training ends by fitting the encoder's `axis`.
        may_learn_start: it has the histogram start, which `learn_anatomy` may replace.
    """

    network: nn.Module
    loss: Objective
    sampler: type[PairSampler] = RandomBatchSampler
    moves_together: bool = True
    learns: bool = True
    ageing_axis: bool = False
    may_learn_start: bool = False

    @property
    def clusters(self) -> bool:
        """Whether each epoch must start with k-means, for the loss or for the sampler."""
        return self.loss.needs_clusters or self.sampler is ClusterBatchSampler
