"""Training under torchrun. Each rank draws the same batch, encodes its share, and takes the whole loss.

DistributedDataParallel could replace only `AveragingHandler.gradients`. It gathers no outputs, which a loss
over neighbours needs, and it keeps the first rank's batch statistics alone, where we average them all.
tests/pipeline/test_clusters.py compares both with one process.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from ignite.engine import Engine, Events
from monai.engines import IterationEvents
from monai.inferers import Inferer
from monai.transforms import Randomizable
from torch import Tensor, distributed, nn

from ...models import Pairs
from ..runtime import console
from .pairs import PairBatches

T = TypeVar("T")


def rank() -> int:
    """Return this process's number, which is 0 without torchrun."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    """Return the number of processes, which is 1 without torchrun."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def own_device() -> torch.device:
    """Return this rank's GPU, or the CPU if there is none."""
    return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")


def join_ranks(device: torch.device | str) -> None:
    """Join torchrun's other processes, if there are any. Only the first one speaks."""
    if "RANK" in os.environ and not distributed.is_initialized():
        on_gpu = torch.device(device).type == "cuda"
        if on_gpu:
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if on_gpu else "gloo")
        console.quiet = rank() > 0


def leave_ranks() -> None:
    """Undo `join_ranks`."""
    if distributed.is_initialized():
        distributed.destroy_process_group()


def on_first_rank(make: Callable[[], T]) -> T:
    """Call `make` on the first rank alone, and return its result on every rank."""
    made: list[Any] = [make() if rank() == 0 else None]
    if world_size() > 1:
        distributed.broadcast_object_list(made)
    return made[0]


def all_gather(value: T) -> list[T]:
    """Return every rank's value, in their order."""
    values = [value] * world_size()
    if world_size() > 1:
        distributed.all_gather_object(values, value)
    return values


class Share(NamedTuple):
    """One rank's `images`, their `rows` in the batch, and how many ranks hold each row of the batch."""

    images: Tensor
    rows: Tensor
    holders: Tensor

    def to(self, device: torch.device) -> "Share":
        """Return the share with its tensors on `device`."""
        return Share(*(tensor.to(device) for tensor in self))


class SharedBatches(PairBatches):
    """`PairBatches` that read only this rank's subjects, with the draws that one process would give them.

    A subject stays on one rank: each rank's batch norm has its own statistics, which would pass for change.
    """

    def __getitem__(self, numbers: Sequence[int]) -> tuple[Any, Pairs]:
        groups, pairs = self.pairs.index(numbers)
        images: list[Tensor] = []
        rows: list[int] = []
        holders: list[int] = []
        for number, group in enumerate(groups):
            # With fewer subjects than ranks, some are held twice, so that no rank's batch is empty.
            ranks = range(number % world_size(), world_size(), len(groups))
            for scans in self._moving_together(group):
                if rank() in ranks:
                    images += self.pairs.transformed(self.pairs.read(scans))
                    rows += range(len(holders), len(holders) + len(scans))
                elif isinstance(self.pairs.transform, Randomizable):
                    self.pairs.transform.randomize(None)
                holders += [len(ranks)] * len(scans)
        return Share(torch.stack(images), torch.tensor(rows), torch.tensor(holders)), pairs


class _Sum(torch.autograd.Function):
    """Add a tensor up over the ranks. All have the same loss, so their gradients' sum is a multiple."""

    @staticmethod
    def forward(ctx: Any, share: Tensor) -> Tensor:
        total = share.clone()
        if world_size() > 1:
            distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient * world_size()


class GatheringInferer(Inferer):
    """Run the network on a `Share`, and return its output for the whole batch."""

    def __call__(self, inputs: Any, network: Callable[..., Any], *_: Any, **__: Any) -> Any:
        images, rows, holders = inputs
        output = network(images)

        def gathered(share: Tensor) -> Tensor:
            padded = share.new_zeros(len(holders), *share.shape[1:]).index_copy(0, rows, share)
            return _Sum.apply(padded) / holders.view(-1, *[1] * (share.ndim - 1))

        return type(output)(*map(gathered, output))


def _average(tensors: list[Any]) -> None:
    if world_size() > 1 and tensors:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape) / world_size())


class AveragingHandler:
    """Keep the ranks' networks equal: average gradients before a step, and batch statistics after it."""

    def attach(self, engine: Engine) -> None:
        """Follow this trainer's steps."""
        engine.add_event_handler(IterationEvents.BACKWARD_COMPLETED, self.gradients)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.statistics)

    @staticmethod
    def gradients(engine: Any) -> None:
        """Average the network's gradients over the ranks."""
        _average([p.grad for p in engine.network.parameters() if p.grad is not None])

    @staticmethod
    def statistics(engine: Any) -> None:
        """Average the batch norms' running means and variances over the ranks."""
        norms = [m for m in engine.network.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm3d)]
        _average([moment for norm in norms for moment in (norm.running_mean, norm.running_var)])
