"""Delimited text to a table of strings, and back."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import pandas as pd
from charset_normalizer import from_bytes

from ..errors import RefusalError
from ..folder import replacing

REQUIRED = ("subject", "image")
KNOWN = (*REQUIRED, "session", "years", "days", "date", "age", "mask")
MAX_BYTES = 200 * 2**20
HEADER_WITHIN_LINES = 50
# A spreadsheet runs a cell that starts like this, unless it is a plain number or follows an apostrophe.
_FORMULA = re.compile(r"'*(?![+-]?\d*[.,]?\d+([eE][+-]?\d+)?$)[=+\-@\t\r].")


def _header(lines: list[str], path: Path) -> tuple[int, str]:
    """Return the index of the line that names the required columns, and its separator."""
    for index, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if set(REQUIRED) <= {cell.strip().lower() for cell in cells}:
                return index, separator
    raise RefusalError(
        f"{path} has no header row with the columns 'subject' and 'image'. "
        "Save it as CSV or TSV, with one row a scan and those two names."
    )


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _escaped(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def read_table(path: Path) -> pd.DataFrame:
    """Return every cell as text, indexed by its line in the file. Known column names are lower-cased."""
    if path.stat().st_size > MAX_BYTES:
        raise RefusalError(f"{path} is over {MAX_BYTES >> 20} MB, the limit for a cohort table.")
    lines = list(io.StringIO(str(from_bytes(path.read_bytes()).best() or ""), newline=None))
    try:
        start, separator = _header(lines, path)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        rows = {}
        for row in reader:
            rows[start + reader.line_num] = [_unescaped(cell.strip()) for cell in row]
    except csv.Error as error:
        raise RefusalError(f"{path} is not a readable table ({error}). Check its quotes.") from error
    names = [name.lower() if name.lower() in KNOWN else name for name in rows.pop(min(rows))]
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise RefusalError(f"{path} has two columns named {repeated.pop()!r}. Rename one.")
    rows = {line: row for line, row in rows.items() if any(row)}
    width = max(index for index, name in enumerate(names) if name) + 1
    for line, row in rows.items():
        if any(row[width:]) or len(row) < width:
            raise RefusalError(
                f"{path}, row {line}: {len(row)} cells under {width} column names. "
                f"Give every column a cell, and quote any that holds {separator!r}."
            )
    table = pd.DataFrame([row[:width] for row in rows.values()], list(rows), names[:width], dtype=str)
    return table.loc[:, table.columns != ""]


def as_csv(table: pd.DataFrame) -> str:
    """Return a CSV in which no text can run as a formula. `read_table` undoes the escape."""
    text = {name: table[name].map(_escaped) for name in table.select_dtypes(exclude="number")}
    return table.assign(**text).rename(columns=_escaped).to_csv(index=False, lineterminator="\n")


def write_table(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_text(as_csv(table), encoding="utf-8", newline="")
