"""How far a prediction for a new subject may be off."""

import math

import numpy as np
import pandas as pd
from scipy import stats


def conformal_margin(errors: pd.Series, person: pd.Series, coverage: float) -> float:
    """Return the bound that a new subject's absolute error stays within, with the chance `coverage`.

    Args:
        errors: (N,), of predictions for people whom the model never saw.
        person: (N,), whose each is. Each person weighs the same.

    Example:
        >>> conformal_margin(pd.Series(range(1, 20)), pd.Series(range(19)), 0.9)
        18.0
    """
    count, sizes = person.nunique(), errors.abs().to_numpy()
    weights = 1 / person.groupby(person).transform("size").to_numpy()
    rank = math.ceil(round(coverage * (count + 1), 9))
    if rank > count:
        # Too few subjects for any error to be that bound, so the errors are taken to be normal.
        return float(stats.t.ppf((1 + coverage) / 2, count) * np.average(sizes**2, weights=weights) ** 0.5)
    order = np.argsort(sizes)
    return float(sizes[order][np.searchsorted(weights[order].cumsum(), rank - 1e-6)])
