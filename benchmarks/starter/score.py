"""Score brain age on real scans that played no part in any choice. docs/accuracy.md has the method.

Usage: python benchmarks/starter/score.py DATA WORK [--tuning]

WORK is that of make.py, and each of its `anatomy-*.pt` is a seed. Any other encoder's weights in
WORK/others get a row of their own. Every row's head is fitted to the 81 IXI heads that are not set aside.
Only the packaged starter's own, at the end, was fitted to all.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cohorts import home, other_sites, varied
from ridge import fit_age
from torch import Tensor
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from lne.models import LATENT_SHAPE, Encoder, anatomy_of, intensity_levels, regional_histograms
from lne.models.ageing.histogram_start import start_from_histograms
from lne.models.anatomy.cubes import Draws
from lne.models.anatomy.scanners import scanned
from lne.models.anatomy.tissue import tissue_amounts
from lne.pipeline.model import Model, Predictions, read_encoder
from lne.preprocessing import T1W

COPIES, RESAMPLES, ADULT = 4, 2000, 18
Measure = Callable[[Tensor], Tensor]


def mirrored(maps: Tensor) -> Tensor:
    return (maps + maps.flip(2)).flatten(1) / 2


def features_of(encoder: Encoder) -> Measure:
    return lambda images: mirrored(encoder.eval().features(images).view(-1, *LATENT_SHAPE))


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
    fitted, known = ixi.read(np.flatnonzero(~is_aside)), ixi.scans[~is_aside]
    plain = pd.DataFrame({"y": known.age, "person": known.subject, "unit": known.subject})
    with_copies = (
        torch.cat([fitted, on_other_scanners(fitted)]),
        pd.concat([plain, plain.loc[plain.index.repeat(COPIES)]], ignore_index=True),
    )

    torch.manual_seed(0)
    start_from_histograms(start := Encoder(), T1W.histogram_levels)
    update_bn([fitted[:32]], start)
    levels = intensity_levels(fitted[:32])
    baselines: dict[str, Measure] = {
        "No gradient step": features_of(start),
        "Regional histograms": lambda images: regional_histograms(images, levels).exp().flatten(1),
        "Tissue by thresholds": lambda images: mirrored(tissue_amounts(anatomy_of(images[:, 0]))),
    }
    # The baselines average left and right. A learned encoder is not symmetric, so its head sees both.
    with_mirrors = torch.cat([fitted, fitted.flip(2)]), pd.concat([plain, plain], ignore_index=True)
    learned = [read_encoder(path).eval().features for path in sorted(work.glob("anatomy-*.pt"))]
    ages = {"Learned": np.array([ages_by(each, *with_mirrors, tested) for each in learned])}
    for path in work.glob("others/*.pt"):
        ages[path.stem] = ages_by(read_encoder(path).eval().features, *with_mirrors, tested)[None]
    for name, measure in baselines.items():
        ages[name] = ages_by(measure, fitted, plain, tested)[None]
        ages[f"{name}, with simulated scanners"] = ages_by(measure, *with_copies, tested)[None]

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
    for kind, who in groups.items():
        print(f"Learned, each seed, {kind}: {errors['Learned'][:, who].mean(1).round(1)}")
    for kind in ("both sites", "home"):
        for name in list(errors)[1:]:
            gaps = (errors["Learned"].mean(0) - errors[name][0])[groups[kind]]
            low, high = np.percentile(
                np.random.default_rng(0).choice(gaps, (RESAMPLES, len(gaps))).mean(1), [2.5, 97.5]
            )
            print(f"{kind}, learned less {name}: {gaps.mean():+.1f} ({low:.1f}, {high:.1f})")

    starter = Model.load("starter")
    embeddings = starter.embed_volumes(sites)
    found = Predictions.of(starter.require_heads(), embeddings).table
    blind = Predictions.of(starter.require_heads(), embeddings, pd.Series(dtype=float)).table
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
