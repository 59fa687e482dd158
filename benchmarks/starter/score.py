"""Score brain age on real scans that played no part in any choice. docs/accuracy.md has the method.

Usage: python benchmarks/starter/score.py DATA WORK [--tuning]

WORK is that of make.py, and its encoders of one length share a row. Every row's head is fitted to the 81
IXI heads that are not set aside, and to their copies. Only the packaged starter's was fitted to all.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cohorts import copies, home, other_sites, varied
from ridge import examples_of, fit_age
from torch import Tensor
from torch.nn import functional

from lne.models import LATENT_SHAPE, Encoder, anatomy_of, intensity_levels, regional_histograms
from lne.models.ageing.histogram_start import start_from_histograms
from lne.models.anatomy.cubes import Draws
from lne.models.anatomy.network import TissueCells
from lne.models.anatomy.scanners import scanned
from lne.models.anatomy.tissue import tissue_amounts
from lne.pipeline.model import Model, Predictions, read_encoder
from lne.preprocessing import T1W

COPIES, RESAMPLES, ADULT = 4, 2000, 18
Measure = Callable[[Tensor], Tensor]


def untrained(heads: Tensor) -> Measure:
    """Return the histogram start's features with left and right averaged, as the learned ones are."""
    torch.manual_seed(0)
    start_from_histograms(encoder := Encoder(), T1W.histogram_levels)
    torch.optim.swa_utils.update_bn([heads[:32]], encoder)
    encoder.eval()

    def measure(images: Tensor) -> Tensor:
        maps = encoder.features(images).view(-1, *LATENT_SHAPE)
        return (maps + maps.flip(2)).flatten(1) / 2

    return measure


def on_other_scanners(images: Tensor) -> Tensor:
    """Return `COPIES` of each volume as training's simulated scanners give them, for the baselines' heads."""
    draws = Draws(COPIES, 64, 0, torch.device("cpu"))
    copies = [scanned(anatomy_of(image.expand(COPIES, -1, -1, -1)), draws, draws) for image in images]
    return functional.instance_norm(torch.cat(copies)[:, None])


@torch.no_grad()
def ages_by(measure: Measure, fitted: Tensor, examples: pd.DataFrame, tested: Tensor) -> np.ndarray:
    rows = torch.cat([measure(part) for part in torch.cat([fitted, tested]).split(8)]).double()
    # The same distances in fewer coordinates.
    rows -= rows.mean(0)
    values, vectors = torch.linalg.eigh(rows @ rows.T)
    rotation = torch.linalg.qr(torch.randn(len(rows), len(rows)).double()).Q
    rows = (vectors * values.clamp(min=0).sqrt() @ rotation).numpy()
    return fit_age(rows[: len(fitted)], examples)(rows[len(fitted) :])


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
    copied = copies(data, work, ixi.scans.subject)
    own = copied.scans[copied.scans["head"].isin(known.subject)]
    with_copies = torch.cat([heads, copied.read(own.index)]), examples_of(known, own)
    with_scanners = (
        torch.cat([with_copies[0], on_other_scanners(heads)]),
        examples_of(known, own, known.subject.repeat(COPIES).to_frame("head")),
    )

    ages = {}
    for steps in sorted({int(path.name.split("-")[1]) for path in work.glob("anatomy-*.pt")}):
        seeds = [read_encoder(path).eval().features for path in sorted(work.glob(f"anatomy-{steps}-*.pt"))]
        ages[f"{steps} steps"] = np.array([ages_by(each, *with_copies, tested) for each in seeds])
        ages[f"{steps} steps, no copies"] = np.array(
            [ages_by(each, heads, examples_of(known), tested) for each in seeds]
        )
    learned, levels, cells = list(ages), intensity_levels(heads[:32]), TissueCells()
    baselines: dict[str, Measure] = {
        "No gradient step": untrained(heads),
        "Regional histograms": lambda images: regional_histograms(images, levels).exp().flatten(1),
        "Tissue by thresholds": lambda images: cells(tissue_amounts(anatomy_of(images[:, 0]))).flatten(1),
    }
    for name, measure in baselines.items():
        ages[name] = ages_by(measure, *with_copies, tested)[None]
        ages[f"{name}, no copies"] = ages_by(measure, heads, examples_of(known), tested)[None]
        ages[f"{name}, with simulated scanners"] = ages_by(measure, *with_scanners, tested)[None]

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
