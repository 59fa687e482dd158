"""Time embedding against the plain encoder, in one run. A GPU is used if present.

Usage: python benchmarks/embedding.py [--scans N]
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import torch
from plain import BASELINES, layout, plain_encoder
from stand_in import write_cohort
from timing import DEVICE, HEADER, in_turn, show

from lne.models import Encoder
from lne.pipeline.embed import embed
from lne.pipeline.train import train

BATCH = 8


def plain_network(competent: bool) -> Callable[[torch.Tensor], torch.Tensor]:
    encoder = plain_encoder().to(DEVICE, memory_format=layout(competent)).eval()
    return torch.autocast(DEVICE, enabled=competent and DEVICE == "cuda")(encoder.forward)


def plain_embed(encoder: Callable[[torch.Tensor], torch.Tensor], folder: Path) -> None:
    paths, z = sorted((folder / "data").rglob("*.nii.gz")), []
    for start in range(0, len(paths), BATCH):
        images = np.array([nibabel.load(p).get_fdata(dtype=np.float32) for p in paths[start : start + BATCH]])
        z.append(encoder(torch.from_numpy(images).contiguous()[:, None].to(DEVICE)).cpu())
    pd.DataFrame(torch.cat(z).numpy()).to_csv(folder / "plain.csv")


def compare(work: str, scans: int, works: list[Callable[[], object]], rounds: int) -> None:
    with torch.no_grad():
        ours, *others = (scans / seconds for seconds in in_turn(works, rounds))
    show(work, ours, dict(zip(BASELINES, others, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=160)
    scans = parser.parse_args().scans
    print(HEADER)
    plain, ours = [plain_network(each) for each in BASELINES.values()], Encoder().to(DEVICE).eval()
    images = torch.randn(BATCH, 1, 64, 64, 64, device=DEVICE)
    compare("The encoder, scans in memory", BATCH, [partial(each, images) for each in (ours, *plain)], 9)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, data, out = (folder / part for part in ("model", "data", "embeddings"))
        write_cohort(data, scans)
        train(data, model, {"epochs": 1, "batch_size": 4, "train::trainer::epoch_length": 1})
        works = [partial(embed, model, data, out), *(partial(plain_embed, each, folder) for each in plain)]
        compare(f"{scans} preprocessed files to tables, scans", scans, works, 3)


if __name__ == "__main__":
    main()
