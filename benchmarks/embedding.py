"""Time embedding against the plain encoder, in one run. A GPU is used if present.

Usage: python benchmarks/embedding.py
"""

import argparse
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import torch
from plain import plain_encoder
from stand_in import lne, write_cohort
from timing import DEVICE, in_turn

from lne.models import Encoder
from lne.pipeline.embed import embed

SCANS = 160
BATCH = 8


def plain_embed(encoder: torch.nn.Module, folder: Path) -> None:
    paths, z = sorted((folder / "data").rglob("*.nii.gz")), []
    for start in range(0, len(paths), BATCH):
        images = np.array([nibabel.load(p).get_fdata(dtype=np.float32) for p in paths[start : start + BATCH]])
        z.append(encoder(torch.from_numpy(images).contiguous()[:, None].to(DEVICE)).cpu())
    pd.DataFrame(torch.cat(z).numpy()).to_csv(folder / "plain.csv")


def show(name: str, scans: int, plain: float, ours: float) -> None:
    print(f"{name}: {scans / ours:.1f} scans a second, plain {scans / plain:.1f}: {plain / ours:.1f}×")


@torch.no_grad()
def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    plain, ours = (make().to(DEVICE).eval() for make in (plain_encoder, Encoder))
    images = torch.randn(BATCH, 1, 64, 64, 64, device=DEVICE)
    show("encoder, scans in memory", BATCH, *in_turn([lambda: plain(images), lambda: ours(images)], 15))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_cohort(folder / "data", SCANS)
        one_step = ["--epochs", 1, "--batch-size", 4, "--set", "train::trainer::epoch_length=1"]
        lne("train", folder / "data", folder / "model", *one_step)
        paths = [folder / part for part in ("model", "data", "embeddings")]
        show(
            "files to tables", SCANS, *in_turn([lambda: plain_embed(plain, folder), lambda: embed(*paths)], 3)
        )


if __name__ == "__main__":
    main()
