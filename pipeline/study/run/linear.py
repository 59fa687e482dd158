"""The final model's parts, fitted to z: linear heads, their intervals, and the cohort's spread."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error

from ....models import LATENT_SIZE, Head
from ...model import COVERAGE, Linear, Spread
from .heads import example_weights

PENALTIES = np.logspace(0.5, -4.5, 11)
"""For each example, where the inputs' variances add up to 1."""
INNER_FOLDS = 5
MAX_SEARCHED = 5000
AXES = 10
FAR_DEVIATIONS = 4


def _inner_folds(person: pd.Series, kind: pd.Series | None = None) -> Iterator[np.ndarray]:
    """Yield which rows are held out, by person, and spread evenly over the `kind`s."""
    kinds = (person * 0 if kind is None else kind).groupby(person).max().sort_values(kind="stable")
    fold = person.map(pd.Series(np.arange(len(kinds)) % INNER_FOLDS, kinds.index)).to_numpy()
    return (fold == each for each in np.unique(fold))


def _scaling(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and spread by which the paper's head scales its inputs."""
    with torch.random.fork_rng([]):
        head = Head(torch.tensor(inputs).view(len(inputs), -1, LATENT_SIZE))
    return head.centre.flatten().numpy(), head.spread.flatten().numpy() * inputs.shape[1] ** 0.5


def fit_linear(inputs: np.ndarray, examples: pd.DataFrame, is_label: bool) -> Linear:
    """Fit ridge or logistic regression, with the penalty that best predicts a `unit` that is left out."""
    centre, spread = _scaling(inputs)
    x, y, weights = (inputs - centre) / spread, examples.y.to_numpy(), example_weights(examples, is_label)

    def fitted(penalty: float, rows: np.ndarray) -> Ridge | LogisticRegression:
        alpha = penalty * rows.sum()
        model = LogisticRegression(C=4 / alpha, max_iter=1000) if is_label else Ridge(alpha)
        return model.fit(x[rows], y[rows], weights[rows])

    def loss(penalty: float, rows: np.ndarray, out: np.ndarray) -> float:
        model, weighted = fitted(penalty, rows), {"sample_weight": weights[out]}
        if is_label:
            return log_loss(y[out], model.predict_proba(x[out]), labels=[0, 1], **weighted)
        return mean_squared_error(y[out], model.predict(x[out]), **weighted)

    searched = np.random.default_rng(0).permutation(len(y)) < MAX_SEARCHED
    folds = [(searched & ~out, searched & out) for out in _inner_folds(examples.unit, examples.y)]
    folds = [(rows, out) for rows, out in folds if len(set(y[rows])) > 1 and out.any()]
    model = fitted(
        min(PENALTIES, key=lambda each: sum(loss(each, *fold) for fold in folds)), np.ones(len(y), bool)
    )
    weight = model.coef_.ravel() / spread
    return Linear(torch.tensor(weight), float(np.ravel(model.intercept_)[0] - weight @ centre))


def margin(errors: pd.Series, person: pd.Series) -> float:
    """Return the conformal bound on a new subject's absolute error. Each subject weighs the same."""
    count, weights = person.nunique(), 1 / person.groupby(person).transform("size").to_numpy()
    share, sizes = math.ceil(round(COVERAGE * (count + 1), 9)) / count, errors.abs().to_numpy()
    if share > 1:
        # Too few subjects for any error to be that bound, so the errors are taken to be normal.
        return float(stats.t.ppf((1 + COVERAGE) / 2, count) * np.average(sizes**2, weights=weights) ** 0.5)
    order = np.argsort(sizes)
    return float(sizes[order][np.searchsorted(weights[order].cumsum(), share * count - 1e-6)])


def _spread(z: np.ndarray) -> Spread:
    centre, scale = z.mean(0), z.std(0) + np.median(z.std(0)) + 1e-12
    pca = PCA(max(min(AXES, len(z) // 10), 1), random_state=0).fit((z - centre) / scale)
    rest = max(float(((z - centre) / scale).var(0).sum() - pca.explained_variance_.sum()), 1e-6) ** 0.5
    axes, deviations = torch.tensor(pca.components_), torch.tensor(pca.explained_variance_).sqrt()
    return Spread(torch.tensor(centre), torch.tensor(scale), axes, deviations, rest)


def fit_spread(z: np.ndarray, person: pd.Series) -> Spread:
    """New scans lie further out than those of the fit, so the unit and the limit are cross-validated."""
    logs = np.log(np.concatenate([_spread(z[~out]).distance(z[out]) for out in _inner_folds(person)]))
    typical, whole = float(np.exp(np.median(logs))), _spread(z)
    limit = float(np.exp(FAR_DEVIATIONS * stats.median_abs_deviation(logs, scale="normal")))
    return replace(whole, deviations=whole.deviations * typical, rest=whole.rest * typical, limit=limit)
