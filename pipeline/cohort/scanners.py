"""Telling whether two scans came from different scanners."""

import numpy as np
import pandas as pd

from .cells import present

SCANNER_COLUMNS = ["scanner", "field_strength"]
_GAUSS_PER_TESLA = 10_000


def scanner_changed(scans: pd.DataFrame, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Tell for each pair of positions in `scans`, whose `SCANNER_COLUMNS` are text, whether they differ."""
    changed = np.zeros(len(first), bool)
    for codes in (_scanners(scans.scanner), _field_strengths(scans.field_strength)):
        changed |= (codes[first] != codes[second]) & (codes[first] >= 0) & (codes[second] >= 0)
    return changed


def _scanners(names: pd.Series) -> np.ndarray:
    """Number the scanners; -1 is an unknown one."""
    return pd.factorize(
        present(names).str.casefold().str.replace(r"\s", "", regex=True).reindex(names.index)
    )[0]


def _field_strengths(cells: pd.Series) -> np.ndarray:
    """Number the field strengths. `3T`, `3.0 Tesla MRI`, Siemens' 2.89 and GE's 30000 are one."""
    tesla = cells.str.replace(",", ".").str.extract(r"(\d+\.?\d*)")[0].astype(float)
    return pd.factorize((2 * tesla.mask(tesla > 100, tesla / _GAUSS_PER_TESLA)).round())[0]
