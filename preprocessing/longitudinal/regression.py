"""Regressing visits' departures from their mean, so that what changed in a few places does not count."""

import numpy as np

ROUNDS = 3


def robust_fit(design: np.ndarray, values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Return the (V, K) coefficients of each visit's `values` (V, N) on a `design` (N, K).

    A sample that fits badly in any visit weighs little in all, so values that sum to 0 over the visits
    give coefficients that do. `weights` (N,) are the samples' own.
    """
    trust, ridge = np.ones(len(design)), 1e-9 * np.eye(design.shape[1])
    for _ in range(ROUNDS):
        weighted = design.T * (trust * weights / len(design))
        coefficients = np.linalg.solve(weighted @ design + ridge, weighted @ values.T).T
        misfit = np.abs(values - coefficients @ design.T).max(axis=0)
        trust = 1 / (1 + (misfit / (3 * np.median(misfit) + 1e-9)) ** 2)
    return coefficients
