"""Missing-value codes, in scores and in times, and times in the wrong unit."""

import numpy as np
import pandas as pd
import pytest

from lne.pipeline.cohort.missing import missing_codes

Z_SCORES = np.random.default_rng(0).normal(size=40).round(2).tolist()


@pytest.mark.parametrize(
    ("measured", "codes"),
    [
        (range(31), [-4, -1, 88, 99, 999]),
        ([29, 27], [-4]),
        ([24, 26, 28, 29, 30], [-1, -2, -9, 97, 99.9]),
        ([0, 0, 0.5, 0.5, 1, 2], [-1]),
        ([0] * 20 + [1] * 3, [-4, 99]),
        ([3100, 3350, 3600, 3900, 4200], [999, 9999, -999]),
        ([*Z_SCORES, -4, -1], [-9, -99, 99, 999]),
        ([-1, 0.3, 0.8, 1.2], []),
        ([-4, -2, -1, 0, 0, 1, 3], []),
        ([-1, 0, 0, 1], []),
        ([*range(1, 100, 7), 95, 99], [999]),
        ([5, 25, 50, 63, 99], []),
        ([61, 64, 66, 70, 77, 88, 99], []),
        ([95, 98, 99], []),
        ([np.nan], []),
    ],
)
def test_codes_are_told_from_measurements(measured, codes):
    values = pd.Series([*measured, np.nan, *codes, *codes], dtype=float)
    assert values[missing_codes(values)].tolist() == codes * 2
