"""Time a step and an epoch against the plain baseline, in one run. A GPU is used if present.

Usage: python benchmarks/training.py
"""

import argparse
import resource
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
import torch
from monai.transforms import RandAffine
from plain import plain_decoder, plain_encoder, plain_loss
from stand_in import lne, write_cohort
from timing import DEVICE, in_turn
from torch.nn import functional

from lne.models import Autoencoder, Decoder, Encoder, LNELoss, Pairs, ProgressionLoss, ProtoNCELoss, cluster
from lne.pipeline.train import RandMoveTogether

SCANS = 480


def plain_step(count: int) -> float:
    encoder, decoder = plain_encoder().to(DEVICE), plain_decoder().to(DEVICE)
    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 5e-4, weight_decay=1e-5)
    x1, x2 = torch.randn(2, count, 1, 64, 64, 64, device=DEVICE)
    centroids = functional.normalize(torch.randn(20, 1024, device=DEVICE))

    def step() -> None:
        optimiser.zero_grad()
        plain_loss(encoder, decoder, x1, x2, centroids).backward()
        optimiser.step()

    return count / in_turn([step], 3)[0]


def tuned_step(count: int) -> float:
    network = Autoencoder(Encoder(), Decoder()).to(DEVICE)
    optimiser = torch.optim.Adam(network.parameters(), 5e-4, weight_decay=1e-5, fused=True)
    scaler = torch.amp.GradScaler(DEVICE, enabled=DEVICE == "cuda")
    weights = {"lambda_proto": 1, "lambda_prog": 1, "other_subjects_only": True}
    loss = LNELoss(proto_nce=ProtoNCELoss(), progression=ProgressionLoss(), **weights)
    loss.clusterings = [cluster(torch.randn(count, 1024), torch.arange(count), 4, seed=0).to(DEVICE)] * 3
    images, each = torch.randn(2 * count, 1, 64, 64, 64, device=DEVICE), torch.arange(count, device=DEVICE)
    pairs = Pairs(each, each + count, torch.ones_like(each), each, each)

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast(DEVICE, enabled=DEVICE == "cuda"):
            value = loss(network(images), pairs)
        scaler.scale(value).backward()
        scaler.step(optimiser)
        scaler.update()

    return count / in_turn([step], 5)[0]


def compare_augmentations() -> None:
    pair = torch.randn(2, 64, 64, 64, device=DEVICE)
    ours = RandMoveTogether(shift=4, rotation=2, flip=0.5)
    grid = {
        "spatial_size": pair.shape[1:],
        "padding_mode": "border",
        "cache_grid": True,
        "device": pair.device,
    }
    monais = RandAffine(prob=1, rotate_range=(0.035,) * 3, translate_range=(4,) * 3, **grid)
    seconds = in_turn([lambda: ours(pair), lambda: monais(pair)], 20)
    print(f"augmenting a pair: {seconds[0] * 1e3:.1f} ms, and {seconds[1] * 1e3:.1f} ms with RandAffine")


def _with_memory(measure: Callable[..., float], *arguments: object) -> tuple[float, float]:
    return measure(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def alone(measure: Callable[..., float], *arguments: object) -> tuple[float, float]:
    """Return a rate and the peak resident GB, from a fresh process whose allocator has no past."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_memory, measure, *arguments).result()


def show(name: str, result: tuple[float, float], baseline: tuple[float, float]) -> None:
    print(
        f"{name:44}{result[0]:8.1f} a second {result[0] / baseline[0]:6.1f}× {result[1]:6.1f} GB", flush=True
    )


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"torch {torch.__version__} on {DEVICE}, {torch.get_num_threads()} threads")
    compare_augmentations()
    step = alone(plain_step, 16)
    show("plain step, 16 pairs", step, step)
    for count in (16, 64):
        show(f"tuned step, {count} pairs that share no scan", alone(tuned_step, count), step)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_cohort(folder / "data", SCANS)
        memory = lne("train", folder / "data", folder / "model", "--epochs", 3, "--method", "lne-paper")
        rate = pd.read_csv(folder / "model/metrics.csv").pairs_per_second.median()
        show("lne-paper epoch, four visits a subject", (rate, memory), step)


if __name__ == "__main__":
    main()
