"""Whether one group ages faster than another.

The noise in z2 − z1 is the same at any interval, so ‖Δz‖ grows as the interval shrinks. Groups whose
follow-up differs would differ in ‖Δz‖ for that reason alone.
"""

import numpy as np
import pandas as pd
from scipy import stats

from .scores import LEVEL

DEGREE = 3
"""Of the polynomial in log interval."""
UNKNOWN = dict.fromkeys(("ratio", "ci_low", "ci_high", "p"), np.nan)


def adjusted_ratio(pairs: pd.DataFrame) -> dict[str, float]:
    """Return group 1's speed over group 0's at equal interval and age, with its interval and p.

    log speed is regressed on the group, the interval, the age and the fold, whose encoder has its own scale.
    The standard error is the jackknife's over subjects. All is NaN if the groups' intervals do not overlap.

    Args:
        pairs: `speed`, `group` (0 or 1), `interval`, `age`, `fold` and `person`.
    """
    pairs = pairs[pairs.speed > 0]
    if pairs.groupby("group").person.nunique().reindex([0, 1], fill_value=0).min() < 2:
        return UNKNOWN
    span, age = np.log(pairs.interval.round(4)), pairs.age.fillna(pairs.age.mean()).fillna(0)
    if span.groupby(pairs.group).min().max() > span.groupby(pairs.group).max().min():
        return UNKNOWN
    powers = np.vander(span - span.mean(), DEGREE + 1)
    others = np.column_stack([powers, age - age.mean(), pairs.age.isna(), pd.get_dummies(pairs.fold)])
    terms, y = np.column_stack([pairs.group, others]).astype(float), np.log(pairs.speed.to_numpy())
    rank = np.linalg.matrix_rank(terms)
    if rank == np.linalg.matrix_rank(terms[:, 1:]) or pairs.person.nunique() <= rank:
        return UNKNOWN

    def effect(gram: np.ndarray, moments: np.ndarray) -> float:
        return float((np.linalg.pinv(gram, 1e-13, hermitian=True) @ moments)[0])

    gram, moments = terms.T @ terms, terms.T @ y
    whole = effect(gram, moments)
    without = np.array(
        [
            effect(gram - terms[own].T @ terms[own], moments - terms[own].T @ y[own])
            for own in pairs.groupby("person").indices.values()
        ]
    )
    error = np.sqrt((len(without) - 1) * np.mean((without - whole) ** 2))
    spread = stats.t(len(without) - 1)
    low, high = np.exp(whole + error * np.array(spread.interval(LEVEL)))
    return {"ratio": np.exp(whole), "ci_low": low, "ci_high": high, "p": 2 * spread.sf(abs(whole) / error)}
