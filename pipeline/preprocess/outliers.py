"""Flagging the scans whose volumes are far from the rest of their cohort."""

import math

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation

from ..dataset import read_volume

MIN_SUBJECTS = 10
REFERENCE_SUBJECTS = 100
FAR_RATIO = 1.5
FAR_DEVIATIONS = 6


def flag_outliers(qc: pd.DataFrame, volumes: pd.Series) -> pd.DataFrame:
    """Add each volume's RMS distance from the cohort's median volume, in units of the median distance.

    A far scan is only flagged: it may be the most atrophied brain, and a cohort that grows must not change
    which of its earlier scans are used.
    """
    firsts = volumes[~qc.subject[volumes.index].duplicated()]
    if len(firsts) < MIN_SUBJECTS:
        return qc
    chosen = firsts.iloc[:: math.ceil(len(firsts) / REFERENCE_SUBJECTS)]
    reference = np.median([read_volume(path).numpy() for path in chosen], axis=0)
    distance = volumes.map(lambda path: float(np.sqrt(np.mean((read_volume(path).numpy() - reference) ** 2))))
    distance /= max(distance.median(), 1e-3)
    limit = max(FAR_RATIO, 1 + FAR_DEVIATIONS * median_abs_deviation(distance, scale="normal"))
    qc = qc.assign(cohort_distance=distance)
    for row in qc.index[(qc.cohort_distance > limit) & (qc.status != "failed")]:
        reason = (
            f"it is unlike the rest of the cohort: look at its picture (cohort_distance {distance[row]:.2f})"
        )
        qc.loc[row, ["status", "reason"]] = "flagged", "; ".join(filter(None, [qc.reason[row], reason]))
    return qc
