"""Naming a scan's scanner without its serial number, and telling whether two scans' scanners differ."""

import re

import numpy as np
import pandas as pd

from ..store import digest
from .parse.values import stated

DEVICE_COLUMNS = ["device_maker", "device_model", "device_hash"]
"""What a scan's sidecar or DICOM header says of its scanner. The hash is of the serial number."""
SCANNER_COLUMNS = ["scanner", "field_strength", *DEVICE_COLUMNS]
SERIAL_NAMES = ("deviceserialnumber", "deviceserial", "scannerserialnumber", "scannerserial")
_GAUSS_PER_TESLA = 10_000
_STRONGEST_TESLA = 21
_MAKER = re.compile(
    r"\b(siemens|ge|philips|canon|toshiba|hitachi|fujifilm|uih|bruker|hyperfine)"
    r"(\W*(medical|systems?|healthcare|healthineers|magnetom|mec))*\b"
)
_HASH = r"#[0-9a-f]{6}"
_SERIAL_AT_END = re.compile(r"(?<= )(\d{4,}|(\S*?\d){5}\S*)$")


def known(cells: pd.Series) -> pd.Series:
    """Return a column about scanners with each way of saying nothing as an empty cell."""
    kept = stated(cells.drop_duplicates())
    blank = kept.str.fullmatch(r"unknown|anonym\w*|removed|-\d+(\.0)?|\?+", case=False)
    return cells.where(cells.isin(kept[~blank]), "")


def serial_hash(serial: str) -> str:
    """Return a short hash to compare serial numbers by. A hash stays as it is, and zeros are no number."""
    if re.fullmatch(_HASH, serial):
        return serial
    number = serial.removesuffix(".0").lstrip("0").casefold()
    return number and f"#{digest(number)[:6]}"


def without_serials(names: pd.Series) -> pd.Series:
    """Return scanners' names with a hash for the serial number in the likes of `Siemens Prisma 67060`."""
    names = known(names)
    makers = [name for name in names.unique() if _MAKER.match(name.casefold().replace("_", " "))]
    hashed = {name: _SERIAL_AT_END.sub(lambda found: serial_hash(found[0]), name).strip() for name in makers}
    return names.map(lambda name: hashed.get(name, name)).astype(str)


def device_name(scans: pd.DataFrame) -> pd.Series:
    """Return `DEVICE_COLUMNS` as one name, such as `Siemens Prisma #3fa2c1`."""
    maker, model, serial = (scans[name] for name in DEVICE_COLUMNS)
    return ((maker + " " + model).str.strip() + " " + serial).str.strip()


def scanner_changed(scans: pd.DataFrame, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Tell for each pair of positions in `scans`, whose `SCANNER_COLUMNS` are text, whether they differ.

    Like is compared with like, and only where both scans state it.
    """
    kinds = scans[SCANNER_COLUMNS].drop_duplicates()
    kind = scans.groupby(SCANNER_COLUMNS, sort=False).ngroup().to_numpy()
    changed = np.zeros(len(first), bool)
    for _, trait in _traits(kinds).items():
        codes = pd.factorize(trait.mask(trait == ""))[0][kind]
        changed |= (codes[first] != codes[second]) & (codes[first] >= 0) & (codes[second] >= 0)
    return changed


def _traits(scans: pd.DataFrame) -> pd.DataFrame:
    """Return the columns in which any difference is a change of scanner."""
    names = without_serials(scans.scanner)
    own_name = _model(names.str.replace(_HASH, "", regex=True))
    # A name that starts with a maker is worded as headers are. Any other may be a site's or a nickname.
    named_model = own_name.where(maker_in(names) != "", "")
    return pd.DataFrame(
        {
            "name": own_name.where(names != device_name(scans), ""),
            "maker": _first(maker_in(scans.device_maker), _model(scans.device_maker), maker_in(names)),
            "model": _first(_model(scans.device_model), named_model),
            "serial": _first(scans.device_hash, names.str.extract(f"({_HASH})")[0].fillna("")),
            "field": _half_teslas(scans.field_strength),
        }
    )


def _first(*columns: pd.Series) -> pd.Series:
    """Return each row's first cell that is not empty."""
    return columns[0] if len(columns) == 1 else columns[0].where(columns[0] != "", _first(*columns[1:]))


def _words(names: pd.Series) -> pd.Series:
    return names.str.casefold().str.replace("_", " ").str.replace("general electric", "ge")


def maker_in(names: pd.Series) -> pd.Series:
    return _words(names).str.extract(_MAKER)[0].fillna("")


def _model(names: pd.Series) -> pd.Series:
    return _words(names).str.replace(_MAKER, "", regex=True).str.replace(r"\s|magnetom", "", regex=True)


def _half_teslas(cells: pd.Series) -> pd.Series:
    """`3T`, `3.0 Tesla MRI`, Siemens' 2.89 and GE's 30000 are one field strength. 0 and 999 are none."""
    number = known(cells).str.replace(",", ".").str.extract(r"(\d+\.?\d*)")[0].astype(float)
    tesla = number.mask(number >= _GAUSS_PER_TESLA / 2, number / _GAUSS_PER_TESLA)
    return (2 * tesla).round().where((tesla > 0) & (tesla <= _STRONGEST_TESLA) & (number != 9999))
