"""How alike the Δz of subjects are that a model never trained on, beside two controls.

Usage: python benchmarks/alignment.py MODEL PREPROCESSED
"""

import argparse
from pathlib import Path

import torch
from monai.data import Dataset

from lne.models import Encoder, mean_cosine
from lne.pipeline.dataset import LoadVolumed
from lne.pipeline.model import Model, read_encoder
from lne.pipeline.train import PairBatches, PairDataset, PairedScans, unseen_by


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("preprocessed", type=Path)
    model, folder = vars(parser.parse_args()).values()
    scans = Dataset(PairedScans(folder).items, LoadVolumed("image"))
    unseen = PairDataset(scans, subjects=unseen_by(scans, model).validation)
    images, pairs = PairBatches(unseen)[range(len(unseen))]
    torch.manual_seed(0)
    trained, untrained = read_encoder(Model.load(model).weights).eval(), Encoder().eval()
    print(f"{len(unseen)} pairs of {len(unseen.subjects)} unseen subjects; mean cosine between subjects' Δz:")
    for name, encode in (("trained", trained), ("untrained", untrained), ("voxels", torch.nn.Flatten())):
        print(f"  {name:10}{mean_cosine(pairs.trajectories(encode(images)), pairs.subject):.2f}")


if __name__ == "__main__":
    main()
