"""Score brain age on real scans that played no part in any choice. docs/accuracy.md has the method.

Usage: python benchmarks/starter/score.py DATA WORK [--tuning]

WORK is that of make.py, and its encoders of one length share a row. Every row's head is fitted to the 81
IXI heads that are not set aside. Only the packaged starter's was fitted to all.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cohorts import copies, home, other_sites, varied
from ridge import Measure, drift_of_copies, examples_of, measured, stretched
from torch import Tensor
from torch.nn import functional

from lne.models import LATENT_SHAPE, Encoder, anatomy_of, intensity_levels, regional_histograms
from lne.models.ageing.histogram_start import start_from_histograms
from lne.models.ageing.regions import REGION_GRID
from lne.models.anatomy.cubes import Draws
from lne.models.anatomy.drift import drift_of, moves_by_stripping
from lne.models.anatomy.network import TissueCells
from lne.models.anatomy.scanners import scanned
from lne.models.anatomy.tissue import tissue_amounts
from lne.pipeline.model import Model, Predictions, read_encoder
from lne.pipeline.study.run.age import fit_steady
from lne.pipeline.study.run.linear import fit_linear
from lne.preprocessing import T1W

COPIES, RESAMPLES, ADULT = 4, 2000, 18


def untrained(heads: Tensor) -> Measure:
    """Return the histogram start's features with left and right averaged, as the learned ones are."""
    torch.manual_seed(0)
    start_from_histograms(encoder := Encoder(), T1W.histogram_levels)
    torch.optim.swa_utils.update_bn([heads[:32]], encoder)
    encoder.eval()

    def measure(images: Tensor) -> Tensor:
        maps = encoder.features(images).view(-1, *LATENT_SHAPE)
        return (maps + maps.flip(2)) / 2

    return measure


def on_other_scanners(images: Tensor) -> Tensor:
    """Return `COPIES` of each volume as training's simulated scanners give them, for the baselines' heads."""
    draws = Draws(COPIES, 64, 0, torch.device("cpu"))
    copies = [scanned(anatomy_of(image.expand(COPIES, -1, -1, -1)), draws, draws) for image in images]
    return functional.instance_norm(torch.cat(copies)[:, None])


def ages_by(
    measure: Measure, volumes: dict[str, Tensor], known: pd.DataFrame, copied: pd.DataFrame
) -> dict[str, np.ndarray]:
    """Return the ages of the `tested` volumes by each kind of head. `measure` gives maps (B, C, X, Y, Z)."""
    maps = {name: measured(measure, each) for name, each in volumes.items()}
    rows = {name: each.flatten(1).double().numpy() for name, each in maps.items()}
    examples = examples_of(known)
    heads = {"plain": fit_linear(rows["heads"], examples, False)}
    drifts = {
        "a study's": drift_of(measured(partial(moves_by_stripping, measure), volumes["heads"])),
        "the starter's": drift_of_copies(maps["heads"], maps["copies"], known, copied),
    }
    for name, drift in drifts.items():
        heads[name] = fit_steady(rows["heads"], examples, maps["heads"].shape[1:], drift.double().numpy())
    more = {"copies": copied, "scanners": known.subject.repeat(COPIES).to_frame("head")}
    for names in (["copies"], ["copies", "scanners"]):
        inputs = np.concatenate([rows[name] for name in ("heads", *names)])
        heads[f"with {names[-1]}"] = fit_linear(inputs, examples_of(known, *map(more.get, names)), False)
    return {name: stretched(head, examples)(rows["tested"]) for name, head in heads.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--tuning", action="store_true", help="Take the sites' other part.")
    data, work, tuning = vars(parser.parse_args()).values()
    ixi, is_aside = home(data, work)
    aside = ixi.scans[is_aside].sort_values("age")
    sites, changed = (
        other_sites(data, work, "tuning" if tuning else "test"),
        varied(data, work, aside.subject),
    )
    adults = sites.scans[sites.scans.age >= ADULT]
    table = pd.concat(
        [aside.assign(kind="home"), adults.assign(kind=adults.site), changed.scans], ignore_index=True
    )
    tested = torch.cat([ixi.read(aside.index), sites.read(adults.index), changed.read(changed.scans.index)])
    heads, known = ixi.read(np.flatnonzero(~is_aside)), ixi.scans[~is_aside]
    copied = copies(data, work, known.subject)
    volumes = {
        "heads": heads,
        "copies": copied.read(copied.scans.index),
        "scanners": on_other_scanners(heads),
        "tested": tested,
    }

    measures: dict[str, list[Measure]] = {}
    for path in sorted(work.glob("anatomy-*.pt")):
        measures.setdefault(f"{path.name.split('-')[1]} steps", []).append(read_encoder(path).eval().network)
    learned = [f"{name}, {head}" for name in measures for head in ("a study's", "the starter's")]
    levels, cells = intensity_levels(heads[:32]), TissueCells()
    measures |= {
        "No gradient step": [untrained(heads)],
        "Regional histograms": [
            lambda images: regional_histograms(images, levels).exp().mT.unflatten(2, REGION_GRID)
        ],
        "Tissue by thresholds": [lambda images: cells(tissue_amounts(anatomy_of(images[:, 0])))],
    }
    ages = {}
    for name, seeds in measures.items():
        found = [ages_by(each, volumes, known, copied.scans) for each in seeds]
        ages |= {f"{name}, {head}": np.array([each[head] for each in found]) for head in found[0]}

    # A changed head's error is how far it moves.
    source = table["head"].map(pd.Series(range(len(aside)), aside.subject)).fillna(0).astype(int)
    errors = {
        name: abs(each - np.where(table.age.isna(), each[:, source], table.age))
        for name, each in ages.items()
    }
    groups = {kind: (table.kind == kind).to_numpy() for kind in table.kind.unique()}
    groups["both sites"] = table.kind.isin(adults.site).to_numpy()
    rows = {
        name: {kind: each[:, who].mean() for kind, who in groups.items()} for name, each in errors.items()
    }
    print(
        pd.DataFrame(rows).T.round(1).to_string(),
        {kind: int(who.sum()) for kind, who in groups.items()},
        sep="\n",
    )
    for kind in ("both sites", "home"):
        for ours in learned:
            print(f"{kind}, {ours}, each seed: {errors[ours][:, groups[kind]].mean(1).round(1)}")
            for name in (each for each in errors if each != ours):
                gaps = (errors[ours].mean(0) - errors[name].mean(0))[groups[kind]]
                means = np.random.default_rng(0).choice(gaps, (RESAMPLES, len(gaps))).mean(1)
                low, high = np.percentile(means, [2.5, 97.5])
                print(f"    less {name}: {gaps.mean():+.1f} ({low:.1f}, {high:.1f})")

    starter = Model.load("starter")
    embeddings = starter.embed_volumes(sites)
    found = Predictions.of(starter.require_heads(), embeddings).table
    blind = Predictions.of(starter.require_heads(), embeddings.with_ages(np.nan)).table
    found = found.assign(
        error=found.brain_age - found.age,
        covered=found.age.between(found.brain_age_low, found.brain_age_high),
        margin=found.brain_age_high - found.brain_age,
        without_age=blind.brain_age,
    )
    print(
        found[["subject", "age", "error", "margin", "covered", "without_age", "status"]].round(1).to_string()
    )
    given = found.dropna(subset="error")
    print(f"The starter: error {given.error.abs().mean():.1f}, {given.covered.sum()} of {len(given)} covered")


if __name__ == "__main__":
    main()
