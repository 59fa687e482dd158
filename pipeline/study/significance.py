"""Tests of a difference between two methods on the same subjects."""

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests


def placements(true: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return, for each row, the share of the other class that it is ranked rightly against."""
    positive, shares = true == 1, stats.rankdata(scores)
    for side in (positive, ~positive):
        shares[side] = (shares[side] - stats.rankdata(scores[side])) / (~side).sum()
    return np.where(positive, shares, 1 - shares)


def auc_variance(true: np.ndarray, shares: np.ndarray, subjects: np.ndarray) -> float:
    """Return the variance of an AUC from its `placements`, or of a difference from theirs.

    This is Obuchowski's (1997) estimate for clustered rows. With one row a subject it is DeLong's (1988).
    """
    owner, distinct = pd.factorize(subjects)
    sums, variance = [], 0.0
    for side in (true == 1, true == 0):
        having = len(np.unique(owner[side]))
        if having < 2:
            return np.nan
        sums.append(np.bincount(owner[side], shares[side] - shares[side].mean(), len(distinct)) / side.sum())
        variance += having / (having - 1) * sums[-1] @ sums[-1]
    return float(variance + 2 * len(distinct) / (len(distinct) - 1) * sums[0] @ sums[1])


def delong(true: np.ndarray, ours: np.ndarray, theirs: np.ndarray, subjects: np.ndarray) -> float:
    """Return the two-sided p of equal AUCs, or NaN if the subjects give no variance to judge by."""
    if len(np.unique(true)) < 2:
        return np.nan
    differences = placements(true, ours) - placements(true, theirs)
    difference, variance = differences[true == 1].mean(), auc_variance(true, differences, subjects)
    if not variance > 1e-20:
        return 1.0 if variance + abs(difference) < 1e-12 else np.nan
    return float(2 * stats.norm.sf(abs(difference) / np.sqrt(variance)))


def paired_t(ours: np.ndarray, theirs: np.ndarray, subjects: np.ndarray) -> float:
    """Return the two-sided p of equal means, with each subject's rows averaged first."""
    differences = pd.Series(ours - theirs).groupby(subjects).mean().dropna()
    if differences.nunique() < 2:
        return np.nan if differences.any() or differences.empty else 1.0
    return float(stats.ttest_1samp(differences, 0).pvalue)


def holm(p: pd.Series) -> pd.Series:
    """Correct for the number of tests that gave a p."""
    known = p.dropna()
    return pd.Series(
        multipletests(known, method="holm")[1] if len(known) else [], known.index, float
    ).reindex(p.index)
