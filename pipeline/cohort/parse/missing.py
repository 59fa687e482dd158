"""Numbers that stand for a missing value, such as -4 or 999, in a column of measurements."""

import pandas as pd

SMALL_CODES = [float(-number) for number in range(1, 10)]
_SIZES = [77, 88, 95, 96, 97, 98, 99, 555, 666, 777, 888, 995, 996, 997, 998, 999, 7777, 8888, 9998, 9999]
_SIZES += [99_999, 999_999]
_FRACTIONS = [88.8, 99.9, 99.99, 888.8, 999.9, 999.99, 9999.9, 9999.99]
CODES = [*SMALL_CODES, *(sign * float(size) for size in (*_SIZES, *_FRACTIONS) for sign in (1, -1))]
"""The values that studies use as codes. Most can be measurements too."""
FAR_RATIO = 1.5
FAR_QUARTILE_RANGES = 3
FEW_VALUES = 8
USUAL_Z_SCORE = 3


def missing_codes(values: pd.Series) -> pd.Series:
    """Mark the values of a numeric column that are missing-value codes and not measurements.

    One of `CODES` is marked if it is negative on a scale that has no negative values, or if it lies far
    outside the other values. NaN is never marked.
    """
    measured = values[~values.isin(CODES)].dropna()
    suspects = set(values[values.isin(CODES)])
    if measured.empty:
        # With nothing to compare with, only a column of one value that is no plausible score is a code.
        return values.isin([code for code in suspects if len(suspects) == 1 and not 0 < code < 100])
    negative = set() if _is_signed(measured, suspects) else {code for code in suspects if code < 0}
    # A z-score or a change may well be -1 to -8, however far the others are.
    return values.isin(negative | _far_outside(measured, suspects - negative - set(SMALL_CODES[:-1])))


def _is_signed(measured: pd.Series, suspects: set[float]) -> bool:
    """Tell whether the scale goes below zero, from its measurements and the values that may be codes."""
    steps_through_zero = measured.min() <= 1 and {-1, -2} <= suspects
    is_rating = -1 in suspects and measured.isin([0, 1, 2]).all()
    like_z_scores = measured.max() <= USUAL_Z_SCORE and (measured % 0.5).any()
    too_few_to_tell = len(measured) < FEW_VALUES and like_z_scores
    return bool(measured.min() < 0 or steps_through_zero or is_rating or too_few_to_tell)


def _far_outside(measured: pd.Series, suspects: set[float]) -> set[float]:
    """Return the `suspects` beyond Tukey's outer fences, and `FAR_RATIO` times off the nearest value."""
    lower, upper = measured.quantile([0.25, 0.75])
    reach, low, high = FAR_QUARTILE_RANGES * (upper - lower), measured.min(), measured.max()
    far = set()
    for code in sorted(suspects, key=lambda code: abs(code - lower)):
        nearest = min(max(code, low), high)
        smaller, larger = sorted([abs(code), abs(nearest)])
        apart = code * nearest < 0 or larger >= FAR_RATIO * smaller
        if apart and not lower - reach <= code <= upper + reach:
            far.add(code)
        else:
            low, high = min(low, code), max(high, code)
    return far
