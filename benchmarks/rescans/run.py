"""The starter's pace for real heads that are scanned twice by simulation, and for real rescans.

Usage: python benchmarks/rescans/run.py DATA [--heads N]

Beside each pace stands that of the same visits when they are only aligned and have one bias field.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from differences import FAST, HELD_OUT, TUNED_ON, Difference, rescan

from lne.pipeline import Model
from lne.pipeline.runtime import run_all
from lne.pipeline.simulate.protocol import Protocol
from lne.pipeline.simulate.real_head import real_head
from lne.preprocessing import (
    GRID_SHAPE,
    AlignedVisits,
    Recipe,
    Visit,
    VisitSeries,
    Volume,
    grid_affine,
    read_scan,
    resample,
)
from lne.preprocessing.longitudinal.bias_difference import log_bias_difference
from lne.preprocessing.longitudinal.space import AFFINE

TUNING_RANKS = [10, 35, 70, 95, 115]
"""The IXI heads, by order of age, on which the matching and its limits were chosen. None is scored."""
ORDINARY_PAIRS = 4
OTHER_SCANNERS = ["heads/myconnectome_ses006_T1w.nii.gz", "heads/colin27_T1w.nii.gz"]
REAL_PAIRS = {
    "real: supine and prone": ["heads/position_HFS_T1w.nii.gz", "heads/position_HFP_T1w.nii.gz"],
    "real: contrast agent": ["ms/patient01/study1_T1W.nii.gz", "ms/patient01/study2_T1W.nii.gz"],
}


def unmatched(aligned: AlignedVisits) -> list[Volume]:
    visits = aligned.on_grid(Recipe())
    tissue = (aligned.mask > 0.99) & aligned.in_all_views & (aligned.heads.min(axis=0) > 0.5)
    logs, affine = log_bias_difference(aligned.heads, tissue, AFFINE)
    brains = visits.brains / np.exp(resample(logs, visits.to_template @ affine, GRID_SHAPE, grid_affine()))
    return [Volume.of(brain, visits.mask, np.eye(4)) for brain in brains]


@torch.no_grad()
def score(visits: list[Visit], model: Model) -> dict[str, float]:
    """Return how many typical years apart the model puts two visits."""
    aligned = AlignedVisits(visits)
    before, series = unmatched(aligned), VisitSeries(aligned, Recipe())
    images = torch.stack([volume.image.as_tensor() for volume in [*before, *series.volumes()]])
    years = model.encoder.eval()(images)[:, 0].view(2, 2).diff().ravel().numpy() / model.year
    return {"aligned": years[0], "matched": years[1], "withheld": max(series.compare().groups())}


def simulated_pairs(path: Path, seed: int, kinds: dict[str, Difference], suffix: str) -> list[dict]:
    head, model, rng = real_head(path), Model.load("starter"), np.random.default_rng(seed)
    ordinary = [Difference(Protocol.draw(rng), Protocol.draw(rng)) for _ in range(ORDINARY_PAIRS)]
    cases = [*kinds.items(), *(("ordinary", each) for each in ordinary)]
    plain, rows = Recipe().prepare(rescan(head, Difference(), 0, seed)), []
    for number, (kind, difference) in enumerate(cases):
        own_seed = seed + 1000 * (number + 1)
        is_plain = kind != "ordinary" and not difference.stripped_mm
        first = plain if is_plain else Recipe().prepare(rescan(head, difference, 0, own_seed))
        second = Recipe().prepare(rescan(head, difference, 1, own_seed))
        rows.append({"kind": kind + suffix, **score([first, second], model)})
    return rows


def summary(pairs: pd.DataFrame) -> pd.Series:
    kept = pairs[pairs.withheld == 0]
    return pd.Series(
        {
            "pairs": len(pairs),
            "withheld": pairs.withheld.sum(),
            "aligned mean": pairs.aligned.mean(),
            "aligned RMS": np.sqrt((pairs.aligned**2).mean()),
            "matched mean": kept.matched.mean(),
            "matched RMS": np.sqrt((kept.matched**2).mean()),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--heads", type=int, default=6)
    data, count = vars(parser.parse_args()).values()
    data = data.absolute()
    images = (
        pd.read_csv(data / "ixi/cohort.csv").sort_values("age", ignore_index=True).image.drop(TUNING_RANKS)
    )
    images = images.iloc[np.linspace(5, len(images) - 3, count).astype(int)]
    tasks = [(data / name, 200 + seed, {}, ", 1 mm") for seed, name in enumerate(OTHER_SCANNERS)]
    tasks += [(data / "ixi" / name, seed, TUNED_ON | HELD_OUT | FAST, "") for seed, name in images.items()]
    rows = [row for each in run_all(simulated_pairs, tasks, None, "Heads") for row in each]
    for kind, names in REAL_PAIRS.items():
        visits = [Recipe().prepare(read_scan(data / name)) for name in names]
        rows.append({"kind": kind, **score(visits, Model.load("starter"))})
    print(pd.DataFrame(rows).groupby("kind", sort=False).apply(summary).round(2).to_string())


if __name__ == "__main__":
    main()
