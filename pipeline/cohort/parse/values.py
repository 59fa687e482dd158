"""Columns of text to numbers and dates."""

import re
from datetime import date

import numpy as np
import pandas as pd

from ..findings import Findings

MISSING = ("", "na", "n/a", "nan", "nat", "#n/a", "null", "-", ".")
DATE_ORDERS = {"dmy": "day-first", "mdy": "month-first", "ymd": "year-first"}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_TIME_OF_DAY = re.compile(r"[t\s,_]+\d\d?[:_]\d\d.*")
# No calendar has these, or no scan could have: -4, 999, 0000-00-00, 99/99/9999, 9999-12-31, 1900-01-00.
_DATE_CODE = re.compile(
    r"-\d{1,4}(\.0)?|([0789])\2*|([0789])\3+([-/.]\3\3+){2}"
    r"|(\d\d?[-/.]\d\d?[-/.])?(0001|1582|1753|2999|8888|9999)([-/.]?\d\d){0,2}"
    r"|1900-01-00|0?0[/.]0?1[/.]1900|0?1/0?0/1900|00:00:00"
)
_EPOCH = date(1970, 1, 1)


def non_missing(cells: pd.Series) -> pd.Series:
    """Return the cells that hold a label. `none` is one, as in drinking: none, low, heavy."""
    return cells[~cells.str.lower().isin(MISSING)]


def stated(cells: pd.Series) -> pd.Series:
    """Return the cells that hold a number, a date, a path or a scanner. `none` is not one."""
    return cells[~cells.str.lower().isin((*MISSING, "none"))]


def parse_numbers(cells: pd.Series, role: str, rows: pd.Series, findings: Findings) -> pd.Series:
    """Parse a column with a decimal point or comma. Missing cells, and ages capped as `89+`, become NaN."""
    given = stated(cells)
    if role.endswith("age"):
        given = given[~given.str.endswith("+")]
    plain = given.str.replace(",", ".").str.replace("−", "-")
    values = pd.to_numeric(plain, errors="coerce").astype(float)
    unclear = ~np.isfinite(values)
    if role == "days":
        unclear |= plain.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}")
    findings.problems += [
        f"{row}: {cells.name} is {cell!r}. Write a plain number, with no unit or thousands separator."
        for row, cell in zip(rows[given.index[unclear]], given[unclear], strict=True)
    ]
    return values[~unclear].reindex(cells.index)


def dates(cells: pd.Series, rows: pd.Series, findings: Findings, order: str | None, option: str) -> pd.Series:
    """Parse a column to days since 1970. Without an `order`, just one must read all of it."""
    given = stated(cells)
    coded = given.isin(
        [cell for cell in given.unique() if _DATE_CODE.fullmatch(_TIME_OF_DAY.sub("", cell.lower()))]
    )
    findings.note_codes(cells.name, rows[given.index[coded]], given[coded])
    given = given[~coded]
    readings = {cell: _readings(cell) for cell in given.unique()}
    advice = f"Write dates as 2021-03-04, or give {option} {'|'.join(DATE_ORDERS)}."
    open_to_order = {cell: each for cell, each in readings.items() if each and None not in each}
    fitting = [order] if order else [o for o in DATE_ORDERS if all(o in r for r in open_to_order.values())]
    # With no order that fits all, the rows that break the commonest are the ones to name.
    chosen = next(iter(fitting), None) or max(
        DATE_ORDERS, key=lambda o: sum(o in r for r in readings.values())
    )
    doubts = [
        (cell, f"reads both {DATE_ORDERS[chosen]} and {DATE_ORDERS[other]}")
        for other in fitting[1:]
        for cell, each in open_to_order.items()
        if each[other] != each[chosen]
    ]
    if not doubts and not order and any(None in each for each in readings.values()):
        # A spreadsheet turns the dates that it can read in its own order into real ones, and leaves the rest.
        doubts = [(cell, "is written unlike others, so check them all") for cell in open_to_order]
    if doubts:
        cell, doubt = doubts[0]
        findings.problems.append(f"{rows[(given == cell).idxmax()]}: the date {cell!r} {doubt}. {advice}")
        return pd.Series(np.nan, cells.index)
    if open_to_order:
        findings.notes.append(f"{cells.name} is read {DATE_ORDERS[chosen]}.")
    days = given.map({cell: each.get(None, each.get(chosen)) for cell, each in readings.items()}).astype(
        float
    )
    for row, cell in zip(rows[given.index[days.isna()]], given[days.isna()], strict=True):
        cause = f"does not read {DATE_ORDERS[chosen]} like the others" if readings[cell] else "is no date"
        findings.problems.append(f"{row}: {cells.name} {cell!r} {cause}. Write dates as 2021-03-04.")
    return days.reindex(cells.index)


def _readings(cell: str) -> dict[str | None, int]:
    """Return a cell's day in each order that reads it, or under None if it needs no order."""
    parts = re.findall(
        r"\d+|[^\W\d_]+", re.sub(r"(?<=\d)(st|nd|rd|th)", "", _TIME_OF_DAY.sub("", cell.lower()))
    )
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    if len(parts) != 3:
        return {}
    found: dict[str | None, int] = {}
    for order in DATE_ORDERS:
        year, month, day = (parts[order.index(letter)] for letter in "ymd")
        try:
            century = {4: 0, 2: 1900 if int(year) > 68 else 2000}[len(year)]
            when = date(century + int(year), _MONTH_NUMBERS.get(month) or int(month), int(day))
        except (KeyError, ValueError, OverflowError):
            continue
        if 1800 <= when.year < 2250 and len(day) <= 2:
            found[order] = (when - _EPOCH).days
    # 04-Mar-19 is how spreadsheets write the fourth of March.
    if found and (len(parts[0]) == 4 or any(part in _MONTH_NUMBERS for part in parts)):
        return {None: next(iter(found.values()))}
    return found


def iso_dates(days: pd.Series) -> pd.Series:
    text = np.datetime_as_string(days.fillna(0).to_numpy(np.int64).astype("datetime64[D]"))
    return pd.Series(text, days.index, dtype=str).where(days.notna(), "")


def day_of(text: str) -> float:
    """Return the day since 1970 of a year-first date, or NaN."""
    return _readings(text).get(None, np.nan)
