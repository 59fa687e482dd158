"""Training under torchrun. Each rank draws the same batch, encodes its share, and takes the whole loss."""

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
from .pairs import PairDataset

T = TypeVar("T")


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def ranks() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def own_device() -> torch.device:
    return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")


def join_ranks(device: torch.device | str) -> None:
    """Join torchrun's other processes, if there are any. Only the first one speaks."""
    if "RANK" in os.environ and not distributed.is_initialized():
        if on_gpu := torch.device(device).type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if on_gpu else "gloo")
        console.quiet = rank() > 0


def leave_ranks() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def from_first(make: Callable[[], T]) -> T:
    """Call `make` on the first rank alone, and return its result on every rank."""
    made: list[Any] = [make() if rank() == 0 else None]
    if ranks() > 1:
        distributed.broadcast_object_list(made)
    return made[0]


def from_all(own: T) -> list[T]:
    """Return every rank's value, in their order."""
    values = [own] * ranks()
    if ranks() > 1:
        distributed.all_gather_object(values, own)
    return values


class Share(NamedTuple):
    """One rank's `images`, their `rows` in the batch, and how many ranks hold each row of the batch."""

    images: Tensor
    rows: Tensor
    holders: Tensor

    def to(self, device: torch.device) -> "Share":
        return Share(*(each.to(device) for each in self))


class SharedBatches(torch.utils.data.Dataset):
    """`PairBatches` that read only this rank's subjects, with the draws that one process would give them.

    A subject stays on one rank: each rank's batch norm has its own statistics, which would pass for change.
    """

    def __init__(self, pairs: PairDataset, *, together: bool = True) -> None:
        self.pairs = pairs
        self.together = together

    def __getitem__(self, numbers: Sequence[int]) -> tuple[Share, Pairs]:
        groups, pairs = self.pairs.describe(numbers)
        # With fewer subjects than ranks, some are held twice, so that no rank's batch is empty.
        places = range(max(len(groups), ranks()))
        holders = [
            [each % ranks() for each in places[number :: len(groups)]] for number in range(len(groups))
        ]
        images: list[Tensor] = []
        rows: list[int] = []
        counts: list[int] = []
        for group, own in zip(groups, holders, strict=True):
            for scans in [group] if self.together else [[scan] for scan in group]:
                if rank() in own:
                    images += self.pairs.transformed(self.pairs.read(scans))
                    rows += range(len(counts), len(counts) + len(scans))
                elif isinstance(self.pairs.transform, Randomizable):
                    self.pairs.transform.randomize(None)
                counts += [len(own)] * len(scans)
        return Share(torch.stack(images), torch.tensor(rows), torch.tensor(counts)), pairs


class _Sum(torch.autograd.Function):
    """Add a tensor up over the ranks. All have the same loss, so their gradients' sum is a multiple."""

    @staticmethod
    def forward(ctx: Any, own: Tensor) -> Tensor:
        total = own.clone()
        if ranks() > 1:
            distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient * ranks()


class GatheringInferer(Inferer):
    """Run the network on a `Share`, and return its output for the whole batch."""

    def __call__(self, inputs: Any, network: Callable[..., Any], *_: Any, **__: Any) -> Any:
        images, rows, holders = inputs
        output = network(images)

        def whole(own: Tensor) -> Tensor:
            spread = own.new_zeros(len(holders), *own.shape[1:]).index_copy(0, rows, own)
            return _Sum.apply(spread) / holders.view(-1, *[1] * (own.ndim - 1))

        return type(output)(*map(whole, output))


def _average(tensors: list[Any]) -> None:
    if ranks() > 1:
        flat = torch.cat([each.flatten() for each in tensors])
        distributed.all_reduce(flat)
        for each, total in zip(tensors, flat.split([each.numel() for each in tensors]), strict=True):
            each.copy_(total.view(each.shape) / ranks())


class AveragingHandler:
    """Keep the ranks' networks equal: average gradients before a step, and batch statistics after it."""

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(IterationEvents.BACKWARD_COMPLETED, self.gradients)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.statistics)

    @staticmethod
    def gradients(engine: Any) -> None:
        _average([each.grad for each in engine.network.parameters() if each.grad is not None])

    @staticmethod
    def statistics(engine: Any) -> None:
        norms = [
            each for each in engine.network.modules() if isinstance(each, nn.BatchNorm1d | nn.BatchNorm3d)
        ]
        _average([each for norm in norms for each in (norm.running_mean, norm.running_var)])
