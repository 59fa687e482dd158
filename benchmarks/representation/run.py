"""Compare frozen representations on real heads with simulated follow-up. docs/accuracy.md has the method.

Usage: python benchmarks/representation/run.py {compare,ablate} IXI WORK

A run that is already in WORK is not trained again.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from cohorts import simulated, subjects
from pretraining import pretrain
from scores import Score, scores
from tables import differences, means

from lne.models import Encoder
from lne.models.ageing.regions import LEVELS, REGIONS
from lne.pipeline.bundle import WEIGHTS
from lne.pipeline.dataset import read_volume
from lne.pipeline.model import read_encoder
from lne.pipeline.runtime import run_all
from lne.pipeline.train import axis

SEEDS = (0, 1, 2)
AXIS_SECONDS = 30
"""What lne trains less, to pay for fitting its axis."""
NO_AXIS, NO_HISTOGRAMS = "Without the ageing axis", "Without the regional histograms"


class Row(NamedTuple):
    """Runs of the train config that differ in their seed."""

    folder: str
    settings: dict[str, Any]
    seconds: float


COMPARED = {
    "lne": Row("lne", {}, 600 - AXIS_SECONDS),
    **{name: Row(name, {"method": name}, 600) for name in ("lne-paper", "lssl")},
    "Untrained": Row("scratch", {"method": "scratch"}, 600),
}
# Short runs, so at four times the usual rate.
QUICK = {"learning_rate": 0.002}
ABLATED = {
    "lne": Row("lne", QUICK, 70),
    NO_HISTOGRAMS: Row("no-cells", QUICK, 70),
    "Without the histogram start": Row("random-start", QUICK | {"histogram_start": False}, 70),
    "Without gradient steps": Row("no-steps", {"learning_rate": 0, "epochs": 1}, 70),
    # Adam's weights go as far in these runs as in about 900 steps at the usual rate.
    "At 40 times the rate": Row("fast", {"learning_rate": 0.02}, 70),
    "The same without the anchor": Row("fast-no-anchor", {"learning_rate": 0.02, "lambda_anchor": 0}, 70),
}


def encoder_of(run: Path) -> Encoder:
    return read_encoder(run / "run" / WEIGHTS).eval()


def embedded(run: Path, images: list[str], name: str) -> np.ndarray:
    """Return the z of `images`, which are kept in `run` under `name`."""
    if not (path := run / f"{name}.npy").exists():
        encoder, parts = encoder_of(run), (images[at : at + 8] for at in range(0, len(images), 8))
        with torch.no_grad():
            np.save(path, torch.cat([encoder(torch.stack([*map(read_volume, part)])) for part in parts]))
    return np.load(path).astype(float)


def _nothing(*_: object) -> torch.Tensor:
    return torch.zeros(1, REGIONS, LEVELS)


def trained(row: Row, seed: int, series: pd.DataFrame, images: list[str], models: Path) -> np.ndarray:
    with patch.object(
        axis, "regional_histograms", _nothing if row == ABLATED[NO_HISTOGRAMS] else axis.regional_histograms
    ):
        pretrain(series, models / f"{row.folder}-{seed}", row.seconds, row.settings | {"seed": seed})
    return embedded(models / f"{row.folder}-{seed}", images, "z")


def voxels(images: list[str]) -> np.ndarray:
    """Return coordinates with the same distances between them as the volumes have."""
    rows = torch.stack([*map(read_volume, images)]).flatten(1).double()
    values, vectors = torch.linalg.eigh(rows @ rows.T)
    return (vectors * values.clamp(min=0).sqrt()).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("compare", "ablate"))
    parser.add_argument("ixi", type=Path)
    parser.add_argument("work", type=Path)
    table, ixi, work = vars(parser.parse_args()).values()
    people, final = subjects(ixi), table == "compare"
    setting, rows = ("unseen", COMPARED) if final else ("tuning", ABLATED)
    series = simulated(people[people.part.isin(["train", *["check"] * final])], setting, "series", work)
    trials = simulated(people[people.part == ("aside" if final else "check")], setting, "trials", work)
    images, models = [*series.image, *trials.image], work / setting / "models"

    def scored(z: np.ndarray) -> dict[str, Score]:
        return scores(series, z[: len(series)], trials, z[len(series) :])

    tasks = [(row, seed, series, images, models) for row in rows.values() for seed in SEEDS]
    done = iter(run_all(trained, tasks, None, "Training"))
    z = {name: [next(done) for _ in SEEDS] for name in rows}
    if not final:
        axes = (encoder_of(models / f"lne-{seed}").axis.double() for seed in SEEDS)
        z[NO_AXIS] = [own.undo(torch.tensor(each)).numpy() for own, each in zip(axes, z["lne"], strict=True)]
    z["Voxels"] = [voxels(images)]
    found = {name: [*map(scored, each)] for name, each in z.items()}
    if final:
        # What a perfect segmentation would measure. Only the scores that need no probe apply.
        perfect = scored(np.r_[series.years * series.rate, trials.ventricles][:, None])
        found["True ventricle volume"] = [{name: perfect[name] for name in list(perfect)[-3:]}]

    count = trials.subject.nunique()
    rescans = trials[trials.role == "baseline"].groupby("subject").image
    rms = rescans.agg(lambda pair: float(torch.sub(*map(read_volume, pair)).std()))
    print(f"{count} test subjects. Rescans differ by {rms.median():.3f} ({rms.min():.3f} to {rms.max():.3f})")
    print(means(found, count), differences(found, count), sep="\n\n")


if __name__ == "__main__":
    main()
