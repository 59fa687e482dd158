"""Training the paper's encoder from random weights, so that its features tell tissue and not the scanner."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from ..networks import LATENT_SIZE, Encoder
from .examples import Examples, examples
from .tissue import CELLS, Anatomy

LEARNING_RATE, WARM_UP_STEPS = 0.005, 60
SCANNER_WEIGHT, CHANGE_WEIGHT = 1.0, 0.15
AMOUNT_SPREAD, FEATURE_SPREAD = 4.0, 16.0
"""The root of the summed variances of the tissue amounts, roughly, and that which the features get."""
TURN_EVERY, MEMORY = 40, 0.995


class AnatomyLoss(nn.Module):
    """The terms `tissue`, `scanner` and `change`, from the features of some `Examples`.

    The features are to equal the tissue amounts up to a rotation, so that distances between brains carry
    over and a ridge regression does as well on either. The rotation is the best one for the latest steps.
    """

    products: Tensor
    rotation: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("products", "rotation"):
            self.register_buffer(name, torch.zeros(4 * CELLS**3, LATENT_SIZE))
        self.readout = nn.Parameter(torch.zeros(LATENT_SIZE, 2))

    def turn(self) -> None:
        """Solve the orthogonal Procrustes problem, through the smaller matrix."""
        values, vectors = torch.linalg.eigh(self.products.double().T @ self.products.double())
        inverse_root = vectors / (values.clamp(min=0) + 1e-9 * values[-1]).sqrt() @ vectors.T
        self.rotation = self.products @ inverse_root.float()

    def forward(self, features: Tensor, batch: Examples) -> dict[str, Tensor]:
        """Return the terms. Each is near 1 for features that tell nothing."""
        first, second, later = (features / FEATURE_SPREAD).chunk(3)
        both, amounts = torch.cat([first, second]), batch.amounts.flatten(1).repeat(2, 1) / AMOUNT_SPREAD
        both, amounts = both - both.mean(0), amounts - amounts.mean(0)
        self.products.addmm_(amounts.T, both.detach(), beta=MEMORY)
        return {
            "tissue": (both @ self.rotation.T - amounts).square().sum(1).mean(),
            "scanner": (first - second).square().sum(1).mean() / 2,
            "change": (FEATURE_SPREAD * (later - first) @ self.readout - batch.change).square().mean(),
        }


def _features(encoder: Encoder, volumes: Tensor) -> Tensor:
    """On a GPU these are in float16, which is enough for examples that change by years."""
    if not volumes.is_cuda:
        return encoder.features(volumes)
    with torch.autocast("cuda", torch.float16):
        return nn.Sequential(*encoder.blocks)(volumes).flatten(1).float()


def _batches(
    draw_anatomy: Callable[[np.random.Generator], Anatomy], rng: np.random.Generator
) -> Iterator[Examples]:
    """Yield each batch, and after the next one its mirror image."""
    earlier = examples(draw_anatomy(rng), rng)
    while True:
        yield (batch := examples(draw_anatomy(rng), rng))
        yield earlier.mirrored()
        earlier = batch


def learn_anatomy(
    draw_anatomy: Callable[[np.random.Generator], Anatomy],
    steps: int,
    seed: int,
    device: torch.device,
    progress: Callable[[range], Iterable[int]] = iter,
) -> Encoder:
    """Return a new encoder on the CPU.

    Args:
        draw_anatomy: gives a step's heads, two or more, on the `device`.
        progress: wraps the steps.
    """
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        encoder, loss = Encoder().to(device), AnatomyLoss().to(device)
    if device.type == "cuda":
        encoder.blocks.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    weights = [*encoder.parameters(), *loss.parameters()]
    optimizer = torch.optim.AdamW(weights, betas=(0.9, 0.99), weight_decay=0.02)
    scaler = torch.GradScaler(device.type, 256.0, enabled=device.type == "cuda")
    batches = _batches(draw_anatomy, np.random.default_rng(seed))
    for step in progress(range(steps)):
        share = min((step + 1) / WARM_UP_STEPS, 1) * (1 + math.cos(math.pi * step / steps)) / 2
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * share
        batch = next(batches)
        terms = loss(_features(encoder, batch.volumes), batch)
        optimizer.zero_grad()
        total = terms["tissue"] + SCANNER_WEIGHT * terms["scanner"] + CHANGE_WEIGHT * terms["change"]
        scaler.scale(total).backward()
        scaler.step(optimizer)
        scaler.update()
        if step % TURN_EVERY == TURN_EVERY // 2:
            loss.turn()
    return encoder.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
