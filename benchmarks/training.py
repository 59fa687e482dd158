"""Time a training step and an epoch against the plain network, in one run. A GPU is used if present.

Usage: python benchmarks/training.py [--subjects N] [--pairs N]

Rates are in pairs. A baseline's epoch is only its steps: it is spared augmentation, k-means and validation.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from monai.transforms import RandAffine
from plain import BASELINES, layout, plain_decoder, plain_encoder, plain_loss
from stand_in import VISITS, write_cohort
from timing import DEVICE, HEADER, in_turn, show
from torch.nn import functional

from lne.models import Autoencoder, Decoder, Encoder, LNELoss, Pairs, ProgressionLoss, ProtoNCELoss, cluster
from lne.pipeline.train import RandMoveTogether, train

ON_GPU = DEVICE == "cuda"
STEPS_AT_ONCE = 10 if ON_GPU else 1
"""A GPU works on one step while the next is queued, so there a few are timed together."""


def stepping(loss: Callable[[], torch.Tensor], optimiser: torch.optim.Adam, amp: bool) -> Callable[[], None]:
    scaler = torch.amp.GradScaler(DEVICE, enabled=amp)

    def steps() -> None:
        for _ in range(STEPS_AT_ONCE):
            optimiser.zero_grad()
            with torch.autocast(DEVICE, enabled=amp):
                value = loss()
            scaler.scale(value).backward()
            scaler.step(optimiser)
            scaler.update()

    return steps


def plain_step(count: int, competent: bool) -> Callable[[], None]:
    networks = torch.nn.ModuleList([plain_encoder(), plain_decoder()])
    encoder, decoder = networks.to(DEVICE, memory_format=layout(competent))
    optimiser = torch.optim.Adam(networks.parameters(), 5e-4, weight_decay=1e-5, fused=competent)
    x1, x2 = torch.randn(2, count, 1, 64, 64, 64, device=DEVICE)
    centroids = functional.normalize(torch.randn(20, 1024, device=DEVICE))
    return stepping(lambda: plain_loss(encoder, decoder, x1, x2, centroids), optimiser, competent and ON_GPU)


def our_step(count: int) -> Callable[[], None]:
    network = Autoencoder(Encoder(), Decoder()).to(DEVICE)
    optimiser = torch.optim.Adam(network.parameters(), 5e-4, weight_decay=1e-5, fused=True)
    weights = {"lambda_proto": 1, "lambda_prog": 1, "other_subjects_only": True}
    loss = LNELoss(proto_nce=ProtoNCELoss(), progression=ProgressionLoss(), **weights)
    loss.clusterings = [cluster(torch.randn(count, 1024), torch.arange(count), 4, seed=0).to(DEVICE)] * 3
    images, each = torch.randn(2 * count, 1, 64, 64, 64, device=DEVICE), torch.arange(count, device=DEVICE)
    pairs = Pairs(each, each + count, torch.ones_like(each), each, each)
    return stepping(lambda: loss(network(images), pairs), optimiser, ON_GPU)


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
    show("Augmenting, pairs", 1 / seconds[0], {"MONAI's `RandAffine`": 1 / seconds[1]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=120, help="in the epoch's cohort")
    parser.add_argument("--pairs", type=int, default=16, help="in a step")
    subjects, count = vars(parser.parse_args()).values()
    print(f"torch {torch.__version__} on {DEVICE}, {torch.get_num_threads()} threads\n{HEADER}")
    plain = [plain_step(count, competent) for competent in BASELINES.values()]

    def rates(steps: list[Callable[[], None]], rounds: int) -> np.ndarray:
        return STEPS_AT_ONCE * count / np.array(in_turn(steps, rounds))

    ours, *before = rates([our_step(count), *plain], 3)
    show(f"A step of {count} pairs that share no scan", ours, dict(zip(BASELINES, before, strict=True)))
    with tempfile.TemporaryDirectory() as name:
        folder, epochs = Path(name), {}
        write_cohort(folder / "data", subjects * VISITS)
        for method in ("lne", "lne-paper"):
            train(folder / "data", folder / method, {"method": method, "epochs": 3})
            epochs[method] = pd.read_csv(folder / method / "metrics.csv").pairs_per_second.median()
    # The baselines run before and after, to cancel a machine's drift.
    baselines = dict(zip(BASELINES, (rates(plain, 1) + before) / 2, strict=True))
    for method, rate in epochs.items():
        show(f"An epoch of `{method}` on {subjects} subjects, pairs", rate, baselines)
    compare_augmentations()


if __name__ == "__main__":
    main()
