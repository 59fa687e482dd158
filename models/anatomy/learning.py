"""Training a `TissueNetwork` from random weights, so that it measures tissue and not the scanner."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..precision import full_precision
from .cubes import smoothed
from .drift import DIRECTIONS, drift_of, moves_by_stripping
from .examples import Examples, examples
from .network import TissueNetwork
from .optimiser import QuickOptimiser
from .tissue import INTERPOLATION, Anatomy

SPREADS = {0.0: 0.038, 8.0: 0.023, 20.0: 0.013}
"""After a blur of so many mm, how much the maps differ between heads. Errors count in these units, since a
slight error that is the same everywhere moves an age more than a large one in one cell."""
COMPARED_AT, SCANNER_WEIGHT, CHANGE_WEIGHT = 8.0, 1.0, 5.0
HEADS_A_STEP, NEW_HEADS, REMEMBERED_HEADS = 4, 2, 96
"""Simulating a head costs twice as much as learning from it. So every second step brings `NEW_HEADS`, and
each step draws from the latest ones."""
DrawHeads = Callable[[np.random.Generator], Anatomy]


def anatomy_loss(maps: Tensor, batch: Examples) -> Tensor:
    """Return the loss of the maps (B, 3, KINDS, CELLS, CELLS, CELLS) that were made of a batch's volumes."""
    errors = (maps - batch.amounts[:, [0, 0, 1]]).flatten(0, 2)
    blurred = {mm: smoothed(errors, mm**2).view(maps.shape) / spread for mm, spread in SPREADS.items()}
    first, second, later = blurred[COMPARED_AT].unbind(1)
    tissue = torch.stack([*blurred.values()]).square().flatten(1).mean(1).sum()
    scanner, change = ((first - other).square().mean() / 2 for other in (second, later))
    return tissue + SCANNER_WEIGHT * scanner + CHANGE_WEIGHT * change


def _batches(draw_heads: DrawHeads, seed: int) -> Iterator[Examples]:
    """Yield batches of the latest examples, every second one mirrored."""
    rng = np.random.default_rng(seed)
    latest: deque[tuple[Tensor, ...]] = deque(maxlen=REMEMBERED_HEADS)
    while True:
        latest.extend(zip(*examples(draw_heads(rng), rng), strict=True))
        if len(latest) >= HEADS_A_STEP:
            for is_mirrored in (False, True):
                chosen = [latest[at] for at in rng.choice(len(latest), HEADS_A_STEP, replace=False)]
                batch = Examples(*map(torch.stack, zip(*chosen, strict=True)))
                yield batch.mirrored() if is_mirrored else batch


def _drift(network: TissueNetwork, draw_heads: DrawHeads, draws: int, seed: int) -> Tensor:
    rng = np.random.default_rng(seed)
    signals = (smoothed(draw_heads(rng).signal, INTERPOLATION) for _ in range(draws))
    volumes = (functional.instance_norm(each[:, None]) for each in signals)
    return drift_of(torch.cat([moves_by_stripping(network, each) for each in volumes]))


@full_precision()
def learn_anatomy(
    draw_heads: DrawHeads,
    steps: int,
    seed: int,
    device: torch.device,
    progress: Callable[[range], Iterable[int]] = iter,
) -> TissueNetwork:
    """Return a new network on the CPU.

    Args:
        draw_heads: gives `NEW_HEADS` heads at random, on the `device`.
        progress: wraps the steps.
    """
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        network = TissueNetwork().to(device)
    mapper, batches = network.mapper, _batches(draw_heads, seed)
    optimiser, mapper.is_learning = QuickOptimiser(mapper, mapper.output, steps), True
    typical = network.cells.typical.clone()
    for step, batch in zip(progress(range(steps)), batches, strict=False):
        maps = mapper(batch.volumes.flatten(0, 1)[:, None]).unflatten(0, (-1, 3))
        # The logarithm keeps the gradient's size while the loss falls a hundredfold.
        optimiser.step(anatomy_loss(maps, batch).log(), step)
        typical.lerp_(network.cells(batch.amounts[:, 0]).mean(0), 1 / (step + 1))
    mapper.is_learning, network.cells.typical = False, typical
    network.drift = _drift(network, draw_heads, min(steps, DIRECTIONS // NEW_HEADS), seed)
    return network.cpu().eval()
