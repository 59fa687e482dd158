"""Time embedding against the plain encoder, in one run. A GPU is used if present.

Usage: python benchmarks/embedding.py
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import torch
from plain import plain_encoder
from stand_in import lne, write_cohort
from timing import DEVICE, alone, seconds, show

from lne.models import Encoder
from lne.pipeline.embed import embed

SCANS = 320


@torch.no_grad()
def encoding(make: Callable[[], torch.nn.Module]) -> float:
    encoder, images = make().to(DEVICE).eval(), torch.randn(8, 1, 64, 64, 64, device=DEVICE)
    return len(images) / seconds(lambda: encoder(images), 15)


def embedding_files(folder: Path) -> float:
    return SCANS / seconds(lambda: embed(folder / "model", folder / "data", folder / "embeddings"), 1)


@torch.no_grad()
def plain_files(folder: Path) -> float:
    encoder, paths = plain_encoder().to(DEVICE).eval(), sorted((folder / "data").rglob("*.nii.gz"))[:80]

    def work() -> None:
        z = []
        for start in range(0, len(paths), 8):
            images = np.array([nibabel.load(p).get_fdata(dtype=np.float32) for p in paths[start : start + 8]])
            z.append(encoder(torch.from_numpy(images).contiguous()[:, None].to(DEVICE)).cpu())
        pd.DataFrame(torch.cat(z).numpy()).to_csv(folder / "plain.csv")

    return len(paths) / seconds(work, 1)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_cohort(folder / "data", SCANS)
        one_step = ["--epochs", 1, "--batch-size", 4, "--set", "train::trainer::epoch_length=1"]
        lne("train", folder / "data", folder / "model", *one_step)
        plain = alone(encoding, plain_encoder)
        show("plain encoder, scans in memory", plain, plain)
        show("tuned encoder, scans in memory", alone(encoding, Encoder), plain)
        plain = alone(plain_files, folder)
        show("plain encoder, from files to a table", plain, plain)
        show("embed, from files to tables", alone(embedding_files, folder), plain)


if __name__ == "__main__":
    main()
