"""Pace and measured change for real heads that are scanned twice by simulation, and for real rescans.

Usage: python benchmarks/rescans/run.py DATA [--heads N] [--syn mattes|CC|none]

Beside the starter's pace stands that of the same visits when they are only aligned and have one bias field.
Beside the deformation stand a boundary shift integral and, for some pairs, ANTs' SyN. Each has one thread.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from differences import AT_1_MM, CHANGED, HELD_OUT, TUNED_ON, Difference, rescan, true_change
from peers import boundary_shift, syn

from lne.pipeline import Model
from lne.pipeline.model.noise import noise_of, sensitivity
from lne.pipeline.model.slopes import HALF_WIDTH
from lne.pipeline.runtime import run_all
from lne.pipeline.simulate.protocol import Protocol
from lne.pipeline.simulate.real_head import real_head
from lne.preprocessing import (
    GRID_SHAPE,
    T1W,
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

os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"

TUNING_RANKS = [10, 22, 35, 48, 60, 70, 82, 95, 105, 115]
"""The IXI heads, by order of age, on which the methods and their constants were chosen. None is scored."""
ORDINARY_PAIRS = 4
WITH_SYN = ("ordinary", "a fast year", "even shrinkage", "receding surface")
MEASURED = ("brain", "ventricle")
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
def score(visits: list[Visit], metric: str | None) -> dict[str, float]:
    """Return a pair's typical years and per cent of change, with half their intervals as `± name`."""
    aligned, model = AlignedVisits(visits), Model.load("starter")
    before, series = unmatched(aligned), VisitSeries(aligned, Recipe())
    start, changes = time.process_time(), series.change()
    row = {"seconds": time.process_time() - start, "withheld": max(series.compare().groups())}
    for name in MEASURED:
        row[name] = 100 * (changes[1].log_volumes[name] - changes[0].log_volumes[name])
        row[f"± {name}"] = 100 * HALF_WIDTH * np.hypot(*(each.errors[name] for each in changes))

    images = torch.stack([volume.image.as_tensor() for volume in [*before, *series.volumes()]])
    row["unmatched"], row["pace"] = model.encoder(images)[:, 0].view(2, 2).diff().ravel().numpy() / model.year
    unit = sensitivity(model.encoder, T1W, images.shape[2:])
    row["± pace"] = HALF_WIDTH * unit * np.hypot(*noise_of(images[2:])) / model.year

    match = series._match
    heads = match.heads[:, *match.anatomy.box]
    row["BSI brain"], row["BSI ventricle"] = boundary_shift(match.anatomy, heads)
    if metric:
        start = time.process_time()
        row["SyN brain"], row["SyN ventricle"] = syn(match.anatomy, heads, metric)
        row["SyN seconds"] = time.process_time() - start
    return row


def simulated_pairs(
    path: Path, seed: int, kinds: dict[str, Difference], suffix: str, metric: str | None
) -> list[dict]:
    head, rng = real_head(path), np.random.default_rng(seed)
    ordinary = [Difference(Protocol.draw(rng), Protocol.draw(rng)) for _ in range(ORDINARY_PAIRS)]
    cases = [*kinds.items(), *(("ordinary", each) for each in ordinary)]
    plain, rows = Recipe().prepare(rescan(head, Difference(), 0, seed)), []
    for number, (kind, difference) in enumerate(cases):
        own_seed = seed + 1000 * (number + 1)
        is_plain = kind != "ordinary" and not difference.stripped_mm
        first = plain if is_plain else Recipe().prepare(rescan(head, difference, 0, own_seed))
        second = Recipe().prepare(rescan(head, difference, 1, own_seed))
        truth = {
            f"true {n}": v for n, v in zip(MEASURED, true_change(head, difference, own_seed), strict=True)
        }
        has_syn = kind in WITH_SYN and number < len(kinds) + 2
        rows.append({"kind": kind + suffix, **truth, **score([first, second], metric if has_syn else None)})
    return rows


def rms(values: pd.Series) -> float:
    return float(np.sqrt((values**2).mean()))


def summary(pairs: pd.DataFrame) -> pd.Series:
    """False change as a root mean square, and true change as the share that was recovered."""
    kept, is_changed = pairs[pairs.withheld == 0], pairs["true brain"].any()
    result = {"pairs": len(pairs), "withheld": pairs.withheld.sum(), "unmatched": rms(pairs.unmatched)}
    result |= {
        "pace": rms(kept.pace),
        "pace held": np.nan if is_changed else (kept.pace.abs() < kept["± pace"]).mean(),
    }
    for name in MEASURED:
        true = kept[f"true {name}"]
        for column in (name, f"BSI {name}"):
            result[column] = (kept[column] / true).mean() if is_changed else rms(kept[column])
        result[f"{name} held"] = ((kept[name] - true).abs() < kept[f"± {name}"]).mean()
    return pd.Series(result)


def beside_syn(pairs: pd.DataFrame) -> pd.Series:
    result = {"pairs": len(pairs), "times as fast": pairs["SyN seconds"].sum() / pairs.seconds.sum()}
    for name in MEASURED:
        for column in (name, f"SyN {name}"):
            true = pairs[f"true {name}"]
            result[column] = (pairs[column] / true).mean() if true.any() else rms(pairs[column])
    return pd.Series(result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--heads", type=int, default=6)
    parser.add_argument(
        "--syn", choices=["mattes", "CC", "none"], default="mattes", help="SyN's measure of likeness"
    )
    data, count, metric = vars(parser.parse_args()).values()
    data, metric = data.absolute(), None if metric == "none" else metric
    images = pd.read_csv(data / "ixi/cohort.csv").sort_values("age", ignore_index=True).image
    images = images.drop(TUNING_RANKS)
    images = images.iloc[np.linspace(2, len(images) - 6, count).astype(int)]
    tasks = [(data / name, 300 + seed, AT_1_MM, ", 1 mm", metric) for seed, name in enumerate(OTHER_SCANNERS)]
    kinds = TUNED_ON | HELD_OUT | CHANGED
    tasks += [(data / "ixi" / name, seed, kinds, "", metric) for seed, name in images.items()]
    rows = [row for each in run_all(simulated_pairs, tasks, None, "Heads") for row in each]
    pairs = pd.DataFrame(rows)
    print(pairs.groupby("kind", sort=False).apply(summary).round(2).to_string())
    print(summary(pairs[pairs["true brain"] == 0]).round(2).to_frame("all unchanged").T.to_string())
    if metric:
        with_syn = pairs.dropna(subset="SyN seconds")
        print(with_syn.groupby("kind", sort=False).apply(beside_syn).round(2).to_string())
    real = {
        kind: score([Recipe().prepare(read_scan(data / name)) for name in names], metric)
        for kind, names in REAL_PAIRS.items()
    }
    print(pd.DataFrame(real).round(2).to_string())


if __name__ == "__main__":
    main()
