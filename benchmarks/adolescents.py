"""The paper's third study on simulated adolescents: does a pace from FA find maturation, and drinking?

It runs `lne simulate`, `lne preprocess` and `lne study` into OUT, and goes on where it was stopped. The
baseline is white matter's mean FA in the same aligned volumes.

Usage: python benchmarks/adolescents.py OUT [--subjects 60] [--visits 3] [--seed 1] [--workers N]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats
from stand_in import lne

from lne.pipeline.dataset import VolumeSet
from lne.pipeline.stats import adjusted_effect, classification_scores, pooled_alpha
from lne.preprocessing import volume_as_fa

FOLDS, EPOCHS = 3, 2
WHITE_MATTER_FA = 0.25
KEYS = ["subject", "session"]
MEASURES = {"true FA": "white_matter_fa", "mean FA": "mean_fa"}


def run(out: Path, subjects: int, visits: int, seed: int, workers: int | None) -> None:
    """Give the commands that a user would."""
    raw, data, more = out / "raw", out / "data", ["--workers", workers] if workers else []
    lne(
        "simulate", raw, "--modality", "fa", "--subjects", subjects, "--visits", visits, "--seed", seed, *more
    )
    lne("preprocess", raw, data, "--modality", "fa", *more)
    targets = "--target", "age", "--visit-target", "drinking=low,heavy"
    budget = "--methods", "lne", "--folds", FOLDS, "--epochs", EPOCHS, "--frozen-only"
    lne("study", data, out / "study", *targets, *budget, *more)


def mean_fa(volumes: VolumeSet) -> pd.DataFrame:
    """Return each scan's `mean_fa` in the voxels that are white matter on average over its subject's."""
    means = torch.zeros(len(volumes.scans))
    for rows in volumes.scans.groupby("subject").indices.values():
        fa = volume_as_fa(volumes.read(rows))
        means[rows] = fa[:, fa.mean(0) > WHITE_MATTER_FA].mean(1)
    return volumes.scans[KEYS].assign(mean_fa=means.numpy())


def yearly_change(scans: pd.DataFrame, column: str) -> pd.Series:
    """Return each subject's slope of the column's logarithm on time."""
    return scans.groupby("subject").apply(lambda own: np.polyfit(own.years, np.log(own[column]), 1)[0])


def show(name: str, value: float, low: float, high: float) -> None:
    print(f"  {name:42} {value:5.2f} ({low:.2f} to {high:.2f})")


def score_paces(scans: pd.DataFrame, subjects: pd.DataFrame) -> None:
    """Print how the pace and the baseline follow the truth, and how often the pace's interval holds it."""
    true, baseline = (yearly_change(scans, column)[subjects.index] for column in MEASURES.values())
    for_age = scans.groupby("subject").pace.first()[subjects.index]
    print(f"Correlation in {len(subjects)} subjects")
    for truth, values in {"the true yearly change": true, "pace in truth.csv": for_age}.items():
        for name, measured in {"lne": subjects.pace, "mean FA": baseline}.items():
            found = stats.pearsonr(measured, values)
            show(f"{name}, with {truth}", found.statistic, *found.confidence_interval())

    def lead(ours: np.ndarray, theirs: np.ndarray, truth: np.ndarray) -> float:
        return np.corrcoef(ours, truth)[0, 1] - np.corrcoef(theirs, truth)[0, 1]

    columns = subjects.pace, baseline, true
    show(
        "lne less mean FA",
        lead(*columns),
        *stats.bootstrap(columns, lead, paired=True, rng=0).confidence_interval,
    )
    held = (true / true.mean()).between(subjects.pace_low, subjects.pace_high)
    print(f"The pace's 90 % interval, of ± {(subjects.pace_high - subjects.pace).median():.2f}")
    show("holds the truth", held.mean(), *stats.binomtest(held.sum(), len(held)).proportion_ci())


def score_slowing(scans: pd.DataFrame, study: Path) -> None:
    """Print the pace of drinkers, from the visit at which they start, less that of the others."""
    print("Pace, heavy less low")
    for row in pd.read_csv(study / "tables/speeds.csv").itertuples():
        show(row.method, row.difference, row.ci_low, row.ci_high)
    since = scans[scans.drinking == scans.groupby("subject").drinking.transform("last")]
    people = since.groupby("subject")
    is_heavy, age = (people.drinking.first() == "heavy").astype(float), people[["age"]].mean()
    for name, column in MEASURES.items():
        pace = yearly_change(since, column) / yearly_change(scans, column).mean()
        effect = adjusted_effect(pace, is_heavy, age)
        show(name, effect.difference, effect.ci_low, effect.ci_high)


def score_single_visits(scans: pd.DataFrame, study: Path) -> None:
    """Print how well one scan tells drinking at matched ages. The baselines know that it lowers FA."""
    results = pd.read_csv(study / "results.csv")
    for title, metric in {"AUC for drinking, from one scan": "auc", "R² for age": "r2"}.items():
        print(title)
        for row in results[results.metric == metric].itertuples():
            show(row.method, row.value, row.ci_low, row.ci_high)
    predictions = pd.read_csv(study / "predictions.csv", dtype={"session": str})
    rows = predictions.query("method == 'lne' and target == 'drinking' and scored").merge(scans, on=KEYS)
    print(f"AUC of a low FA, on the same {len(rows)} visits")
    for name, column in MEASURES.items():
        lowness = (rows[column].median() - rows[column]).to_numpy()
        scores = classification_scores(
            rows.true.to_numpy(), lowness, rows.subject.to_numpy(), pooled_alpha(FOLDS)
        )
        show(name, *scores["auc"][:3])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    for name, default in {"subjects": 60, "visits": 3, "seed": 1, "workers": None}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    run(**vars(options))
    truth, study = pd.read_csv(options.out / "raw/truth.csv", dtype={"session": str}), options.out / "study"
    scans = truth.merge(mean_fa(VolumeSet.of(options.out / "data")))
    print(f"Simulated: {len(scans)} of {len(truth)} scans are usable. Intervals are of 95 %.")
    score_paces(scans, pd.read_csv(study / "subjects.csv", index_col="subject").dropna(subset="pace"))
    score_slowing(scans, study)
    score_single_visits(scans, study)


if __name__ == "__main__":
    main()
