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
    others = values[~values.isin(CODES)].dropna()
    found = set(values[values.isin(CODES)])
    if others.empty:
        return values.isin([code for code in found if len(found) == 1 and not 0 < code < 100])
    signed = _is_signed(others, found)
    # A z-score or a change may well be -1 to -8, however far the others are.
    found -= set(SMALL_CODES[:-1]) if signed else set()
    codes = {code for code in found if code < 0 and not signed}
    return values.isin(codes | _far_outside(others, found - codes))


def _is_signed(others: pd.Series, found: set[float]) -> bool:
    """Tell whether the scale goes below zero. `found` may be codes, and `others` are measurements."""
    steps_through_zero = others.min() <= 1 and {-1, -2} <= found
    is_rating = -1 in found and others.isin([0, 1, 2]).all()
    too_few_to_tell = len(others) < FEW_VALUES and others.max() <= USUAL_Z_SCORE and (others % 0.5).any()
    return bool(others.min() < 0 or steps_through_zero or is_rating or too_few_to_tell)


def _far_outside(others: pd.Series, found: set[float]) -> set[float]:
    """Return those of `found` beyond Tukey's outer fences, and `FAR_RATIO` times off the nearest value."""
    lower, upper = others.quantile([0.25, 0.75])
    reach, low, high = FAR_QUARTILE_RANGES * (upper - lower), others.min(), others.max()
    far = set()
    for code in sorted(found, key=lambda each: abs(each - lower)):
        nearest = min(max(code, low), high)
        smaller, larger = sorted([abs(code), abs(nearest)])
        apart = code * nearest < 0 or larger >= FAR_RATIO * smaller
        if apart and not lower - reach <= code <= upper + reach:
            far.add(code)
        else:
            low, high = min(low, code), max(high, code)
    return far
