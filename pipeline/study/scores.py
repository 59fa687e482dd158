"""Scores of predictions, with intervals from resampling whole subjects."""

from collections.abc import Callable

import numpy as np
import pandas as pd

RESAMPLES = 2000
RESAMPLES_AT_ONCE = 100
LEVEL = 0.95

Scorer = Callable[[np.ndarray], dict[str, np.ndarray]]
"""From (R, N) counts of N rows in each of R samples, to each metric's R values."""


def _mean(counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    return counts @ values / counts.sum(1)


def means(**columns: np.ndarray) -> Scorer:
    return lambda counts: {name: _mean(counts, values) for name, values in columns.items()}


def regression(true: np.ndarray, predicted: np.ndarray) -> Scorer:
    centred, errors = true - true.mean(), predicted - true

    def score(counts: np.ndarray) -> dict[str, np.ndarray]:
        square, variance = _mean(counts, errors**2), _mean(counts, centred**2) - _mean(counts, centred) ** 2
        r2 = np.where(variance > 1e-12 * centred.var(), 1 - square / variance, np.nan)
        return {"r2": r2, "rmse": np.sqrt(square), "mae": _mean(counts, np.abs(errors))}

    return score


def classification(true: np.ndarray, logits: np.ndarray) -> Scorer:
    """`true` is 0 or 1, and a logit above 0 calls the positive class."""
    order, called = np.argsort(logits), logits > 0
    starts = np.unique(logits[order], return_index=True)[1]

    def score(counts: np.ndarray) -> dict[str, np.ndarray]:
        positive, negative = counts * true, counts * (1 - true)
        hits, alarms, positives, negatives = (
            positive @ called,
            negative @ called,
            positive.sum(1),
            negative.sum(1),
        )
        at, beside = (np.add.reduceat(each[:, order], starts, axis=1) for each in (positive, negative))
        return {
            "bacc": (hits / positives + 1 - alarms / negatives) / 2,
            "auc": (at * (beside.cumsum(1) - beside / 2)).sum(1) / (positives * negatives),
            "f1": np.where(positives * negatives > 0, 2 * hits / (hits + alarms + positives), np.nan),
        }

    return score


def with_intervals(scorer: Scorer, subjects: np.ndarray | pd.Series) -> pd.DataFrame:
    """Return each `metric` with its `value`, and its percentile interval `ci_low` to `ci_high`."""
    owner, distinct = pd.factorize(subjects)
    rng, shares = np.random.default_rng(0), np.full(len(distinct), 1 / len(distinct))
    # A sample that lacks a class has no score, and does not count.
    with np.errstate(divide="ignore", invalid="ignore"):
        values = pd.DataFrame(scorer(np.ones((1, len(owner))))).iloc[0]
        samples = pd.concat(
            pd.DataFrame(
                scorer(rng.multinomial(len(distinct), shares, RESAMPLES_AT_ONCE)[:, owner].astype(float))
            )
            for _ in range(RESAMPLES // RESAMPLES_AT_ONCE)
        )
    low, high = (samples.quantile((1 + sign * LEVEL) / 2) for sign in (-1, 1))
    table = pd.DataFrame({"value": values, "ci_low": low, "ci_high": high})
    return table.rename_axis("metric").reset_index()
