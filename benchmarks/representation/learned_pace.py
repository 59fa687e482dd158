"""Does learning anatomy give a better pace than no gradient step, and than ridge on regional histograms?

Usage: python benchmarks/representation/learned_pace.py IXI WORK ENCODER... [--tuning]

Each ENCODER is a file `anatomy-*.pt` of benchmarks/starter/make.py, and those of one length share a row. All
get an ageing axis from the same pairs. The ridge regression is told those pairs' true rates.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cohorts import simulated, subjects
from monai.data import Dataset
from scores import Score, by_subject, ridge, scores, trial_changes, yearly
from tables import differences, means
from torch.optim.swa_utils import update_bn

from lne.models import Encoder, TissueNetwork, anatomy_of, encode, intensity_levels, regional_histograms
from lne.models.ageing.histogram_start import start_from_histograms
from lne.models.anatomy.tissue import tissue_amounts
from lne.pipeline.dataset import read_volume
from lne.pipeline.model import read_encoder
from lne.pipeline.train import PairDataset
from lne.pipeline.train.axis import with_axis
from lne.preprocessing import T1W

SEEDS = 3
SHOWN = ("Pace r", "Order", "Rescan, years", "AUC")


def untrained(images: torch.Tensor) -> Encoder:
    torch.manual_seed(0)
    start_from_histograms(encoder := Encoder(), T1W.histogram_levels)
    update_bn([images[:: len(images) // 32]], encoder)
    return encoder


class Thresholds(torch.nn.Module):
    """The maps that a tissue network learns from, in the place of its own."""

    def forward(self, volumes: torch.Tensor) -> torch.Tensor:
        return tissue_amounts(anatomy_of(volumes[:, 0]))


def by_thresholds() -> Encoder:
    encoder = Encoder(network=(network := TissueNetwork()))
    network.mapper = Thresholds()
    return encoder


def by_ridge(series: pd.DataFrame, trials: pd.DataFrame, images: torch.Tensor) -> dict[str, Score]:
    levels = intensity_levels(images[:32])
    measures = np.array([regional_histograms(image, levels).flatten().double() for image in images])
    known, years, rate = (
        by_subject(series, each, "visit") for each in (measures[: len(series)], series.years, series.rate)
    )
    true = yearly((rate * years)[..., None], years)[..., 0]
    pace = ridge(yearly(known, years), true, trial_changes(trials, measures[len(series) :]))
    truth = by_subject(trials, trials.rate, "future")
    return {"Pace r": lambda who: np.corrcoef(pace[who].ravel(), truth[who].ravel())[0, 1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ixi", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("encoders", type=Path, nargs="+")
    parser.add_argument("--tuning", action="store_true", help="Leave the set-aside heads and setting alone.")
    ixi, work, paths, tuning = vars(parser.parse_args()).values()
    people = subjects(ixi)
    setting, tested = ("patchy", "check") if tuning else ("unseen", "aside")
    series = simulated(people[~people.part.isin([tested, "aside"])], setting, "series", work)
    trials = simulated(people[people.part == tested], setting, "trials", work)
    images = torch.stack([*map(read_volume, [*series.image, *trials.image])])
    visits = series[["subject", "years"]].to_dict("records")
    pairs = PairDataset(
        Dataset([visit | {"image": image} for visit, image in zip(visits, images, strict=False)])
    )

    def scored(encoder: Encoder, seed: int) -> dict[str, Score]:
        z = encode(with_axis(encoder, pairs, seed), images.__getitem__, range(len(images))).double().numpy()
        found = scores(series, z[: len(series)], trials, z[len(series) :])
        return {name: found[name] for name in SHOWN}

    learned = {}
    for path in paths:
        _, steps, seed = path.stem.split("-")
        learned.setdefault(f"{steps} steps", []).append(scored(read_encoder(path), int(seed)))
    baselines = {
        "No gradient step": [scored(untrained(images[: len(series)]), seed) for seed in range(SEEDS)],
        "Tissue by thresholds": [scored(by_thresholds(), 0)],
        "Ridge on regional histograms": [by_ridge(series, trials, images)],
    }
    count = trials.subject.nunique()
    print(means(learned | baselines, count))
    for name, seeds in learned.items():
        print(f"\n{name}, less", differences({name: seeds} | learned | baselines, count), sep="\n\n")


if __name__ == "__main__":
    main()
