"""What is fitted to z without a network: linear heads, and the cohort's spread."""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
import torch
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge

from ....models import Head
from ...model import Linear, Spread
from ...stats import Regression, Search, example_weights, held_out_by_person, search_penalty

PENALTIES = np.logspace(0.5, -4.5, 11)
"""For each example, where the inputs' variances add up to 1."""
INNER_FOLDS = 5
MAX_SEARCHED = 5000
AXES = 10
FAR_DEVIATIONS = 4


def _scaling(inputs: np.ndarray, examples: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and spread by which the paper's head scales its inputs."""
    with torch.random.fork_rng([]):
        head = Head(torch.tensor(inputs).view(len(inputs), 2 if "second" in examples else 1, -1))
    return head.centre.flatten().numpy(), head.spread.flatten().numpy() * inputs.shape[1] ** 0.5


class _SteadyRidge(Ridge):
    """Ridge regression whose mean squared error also counts ‖drift · w‖², for a `drift` (K, D)."""

    def __init__(self, alpha: float, drift: np.ndarray) -> None:
        super().__init__(alpha)
        self.drift = drift

    def fit(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Self:
        """Add examples on both sides of the mean one, which have its value."""
        moved = np.average(x, 0, weights) + np.r_[self.drift, -self.drift]
        values, shares = (
            np.full(len(moved), each) for each in (np.average(y, 0, weights), weights.sum() / 2)
        )
        return super().fit(np.r_[x, moved], np.r_[y, values], np.r_[weights, shares])


def _regression(is_label: bool, drift: np.ndarray | None, penalty: float, rows: int) -> Regression:
    if is_label:
        return LogisticRegression(C=4 / (penalty * rows), max_iter=1000)
    return Ridge(penalty * rows) if drift is None else _SteadyRidge(penalty * rows, drift)


def _search(x: np.ndarray, examples: pd.DataFrame, is_label: bool, drift: np.ndarray | None = None) -> Search:
    """Return the penalty that best predicts the units that are left out."""
    y, weights = examples.y.to_numpy(), example_weights(examples, is_label)
    searched = np.random.default_rng(0).permutation(len(y)) < MAX_SEARCHED
    held_out = held_out_by_person(examples.unit, INNER_FOLDS, examples.y)
    folds = [(searched & ~out, searched & out) for out in held_out]
    needed = len(set(y)) if is_label else 2
    folds = [(fitted, out) for fitted, out in folds if len(set(y[fitted])) >= needed and out.any()]
    return search_penalty(partial(_regression, is_label, drift), PENALTIES, x, y, weights, folds)


def fit_linear(
    inputs: np.ndarray, examples: pd.DataFrame, is_label: bool, drift: np.ndarray | None = None
) -> Linear:
    """Fit ridge or logistic regression, with the penalty that best predicts the units that are left out.

    Args:
        inputs: z (N, 1024), or z1 beside Δz (N, 2048).
        examples: `y`, `person` and `unit` for each row. A unit is never parted.
        drift: (K, D), changes of the inputs that should not move a number's estimate.
    """
    centre, spread = _scaling(inputs, examples)
    x, drift = (inputs - centre) / spread, None if drift is None else drift / spread
    model = _regression(is_label, drift, _search(x, examples, is_label, drift).penalty, len(x))
    model.fit(x, examples.y.to_numpy(), example_weights(examples, is_label))
    weight = (model.coef_ / spread).squeeze()
    return Linear(torch.tensor(weight.T), (model.intercept_ - weight @ centre).squeeze().tolist())


def relative_loss(inputs: np.ndarray, examples: pd.DataFrame, is_label: bool) -> float:
    """Return the cross-validated loss of `fit_linear`, as a share of that of guessing."""
    centre, spread = _scaling(inputs, examples)
    search = _search((inputs - centre) / spread, examples, is_label)
    guessing = np.log(examples.y.nunique()) if is_label else examples.y.var()
    return float(search.loss / len(search.models) / guessing) if search.models and guessing else 1.0


def _spread(z: np.ndarray) -> Spread:
    centre, scale = z.mean(0), z.std(0) + np.median(z.std(0)) + 1e-12
    pca = PCA(max(min(AXES, len(z) // 10), 1), random_state=0).fit((z - centre) / scale)
    rest = max(float(((z - centre) / scale).var(0).sum() - pca.explained_variance_.sum()), 1e-6) ** 0.5
    axes, deviations = torch.tensor(pca.components_), torch.tensor(pca.explained_variance_).sqrt()
    return Spread(torch.tensor(centre), torch.tensor(scale), axes, deviations, rest)


def fit_spread(z: np.ndarray, person: pd.Series) -> Spread:
    """Return how z (N, 1024) scatter, given whose each row is.

    New scans lie further out than those of the fit, so the unit and the limit are cross-validated.
    """
    held_out = held_out_by_person(person, INNER_FOLDS)
    logs = np.log(np.concatenate([_spread(z[~out]).distance(z[out]) for out in held_out]))
    typical, whole = float(np.exp(np.median(logs))), _spread(z)
    limit = float(np.exp(FAR_DEVIATIONS * stats.median_abs_deviation(logs, scale="normal")))
    return replace(whole, deviations=whole.deviations * typical, rest=whole.rest * typical, limit=limit)
