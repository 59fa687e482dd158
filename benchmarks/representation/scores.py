"""What a frozen representation tells about unseen subjects, kept subject by subject for the bootstrap."""

from collections.abc import Callable

import numpy as np
import pandas as pd

FEW, DRAWS = 20, 20
"""So many labelled subjects, drawn so many times."""
PENALTIES = np.logspace(-5, 2, 15)
"""For features whose variances add up to 1."""

Score = Callable[[np.ndarray], float]
"""From the numbers of some test subjects, which may repeat, to a figure."""


def ridge(features: np.ndarray, y: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """Fit (subjects, examples, D) to `y`, with the penalty that best predicts a subject left out."""
    people, each = y.shape
    rows, mean = features.reshape(people * each, -1), y.mean()
    centre, spread = rows.mean(0), np.sqrt(rows.var(0).sum())
    rows, y = (rows - centre) / spread, y.ravel() - mean
    values, vectors = np.linalg.eigh(rows @ rows.T)
    own, best = np.arange(people), (np.inf, y)
    for penalty in PENALTIES * each:
        weights = vectors / (values + penalty) @ vectors.T
        # The share of each y that its own subject's do not explain, the intercept counted.
        left = (penalty * weights - 1 / len(y)).reshape(people, each, people, each)[own, :, own]
        errors = np.linalg.solve(left, (penalty * weights @ y).reshape(people, each, 1))
        best = min(best, (np.square(errors).mean(), weights @ y), key=lambda pair: pair[0])
    return (unseen - centre) / spread @ (rows.T @ best[1]) + mean


def by_subject(table: pd.DataFrame, values: np.ndarray | pd.Series, role: str) -> np.ndarray:
    chosen = np.asarray(values)[table.role == role]
    return chosen.reshape(table.subject.nunique(), -1, *chosen.shape[1:])


def yearly(values: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Return the change a year of (subjects, visits, D) `values`, for every pair of a subject's visits."""
    early, late = np.triu_indices(values.shape[1], 1)
    return (values[:, late] - values[:, early]) / (years[:, late] - years[:, early])[..., None]


def trial_changes(trials: pd.DataFrame, z: np.ndarray) -> np.ndarray:
    """Return the change a year (subjects, futures, D) to each future, from the two baselines in turn."""
    baselines, futures = by_subject(trials, z, "baseline"), by_subject(trials, z, "future")
    interval = by_subject(trials, trials.years, "future")
    return (futures - baselines[:, np.arange(futures.shape[1]) // 2 % 2]) / interval[..., None]


def _r2(predictions: list[np.ndarray], true: np.ndarray) -> Score:
    errors = np.square(np.array(predictions) - true).mean((0, 2))
    return lambda who: 1 - errors[who].mean() / true[who].var()


def _auc(predictions: list[np.ndarray], fast: np.ndarray) -> Score:
    ours, theirs = (
        np.array(predictions)[:, fast == group].reshape(len(predictions), len(fast), -1) for group in (1, 0)
    )
    wins = (ours[:, :, None, :, None] > theirs[:, None, :, None, :]).mean((0, 3, 4))
    return lambda who: wins[np.ix_(who, who)].mean()


def scores(series: pd.DataFrame, z: np.ndarray, trials: pd.DataFrame, test_z: np.ndarray) -> dict[str, Score]:
    """Score the z of the `trials`, by probes that are fitted to the z of the `series`."""
    z, years, age, fast = (
        by_subject(series, each, "visit") for each in (z, series.years, series.age, series.fast)
    )
    dz = yearly(z, years)

    baselines, test_dz = by_subject(trials, test_z, "baseline"), trial_changes(trials, test_z)
    test_fast, rate = (by_subject(trials, trials[name], "future") for name in ("fast", "rate"))
    test_age = by_subject(trials, trials.age, "baseline")

    rng, groups = np.random.default_rng(0), [np.flatnonzero(fast[:, 0] == group) for group in (0, 1)]
    few = [np.concatenate([rng.permutation(each)[: FEW // 2] for each in groups]) for _ in range(DRAWS)]
    found = {}
    for name, draws in (("", [np.arange(len(z))]), (f", {FEW} labels", few)):
        found[f"Age R²{name}"] = _r2([ridge(z[who], age[who], baselines) for who in draws], test_age)
        found[f"AUC{name}"] = _auc([ridge(dz[who], fast[who], test_dz) for who in draws], test_fast)

    # No label enters from here on: ageing is the way that the training pairs go on average.
    direction = (z[:, -1] - z[:, 0]).sum(0)
    pace = test_dz @ direction
    told = (by_subject(trials, test_z, "year")[:, None] - baselines[:, :, None]) @ direction > 0
    rescan = np.linalg.norm(baselines[:, 1] - baselines[:, 0], axis=-1)
    year = np.linalg.norm(by_subject(trials, test_z, "undisturbed year")[:, 0] - baselines[:, 0], axis=-1)
    return found | {
        "Pace r": lambda who: np.corrcoef(pace[who].ravel(), rate[who].ravel())[0, 1],
        "Order": lambda who: told[who].mean(),
        "Rescan, years": lambda who: np.median(rescan[who]) / np.median(year[who]),
    }
