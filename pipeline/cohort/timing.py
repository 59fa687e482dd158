"""When each scan was taken, from whichever of `days`, `date`, `years` and `age` a table has."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

DAYS_PER_YEAR = 365.25
MAX_YEARS = 125
MISSING = ("", "na", "n/a", "nan", "#n/a", "null", "none", "-", ".")
# Two columns may differ by their rounding and this much more before they contradict each other.
SLACK_YEARS = 0.1


class Clock(NamedTuple):
    """A column as years, and the step that it is written in."""

    name: str
    years: pd.Series
    step: float


def _present(cells: pd.Series) -> pd.Series:
    return cells[~cells.str.lower().isin(MISSING)]


def numbers(cells: pd.Series, problems: list[str]) -> pd.Series:
    """Parse a column with a decimal point or comma. Missing cells become NaN."""
    present = _present(cells)
    values = pd.to_numeric(present.str.replace(",", "."), errors="coerce").astype(float)
    unclear = ~np.isfinite(values)
    if cells.name == "days":
        unclear |= present.str.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}")
    for row, cell in present[unclear].items():
        problems.append(f"row {row}: {cells.name} is {cell!r}. Write a plain number, no thousands separator.")
    return values[~unclear].reindex(cells.index)


def dates(cells: pd.Series, problems: list[str]) -> pd.Series:
    """Parse a column of dates to days, if only one order of day, month and year reads them all."""
    present = _present(cells)
    iso = pd.to_datetime(present.where(present.str.match(r"\d{4}\D?\d\d?\D?\d")), format="ISO8601",
                         errors="coerce", utc=True)  # fmt: skip
    readings = [iso] if iso.notna().all() else _other_readings(present)
    if len(readings) == 1 or (readings and all(readings[0].equals(other) for other in readings)):
        return ((readings[0] - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).reindex(cells.index)
    row = (readings[0] != readings[-1]).idxmax() if readings else iso.isna().idxmax()
    cause = "reads both day-first and month-first" if readings else "cannot be read with the others"
    problems.append(f"row {row}: the date {cells[row]!r} {cause}. Write dates as 2021-03-04.")
    return pd.Series(np.nan, cells.index)


def _other_readings(cells: pd.Series) -> list[pd.Series]:
    words = cells.map(lambda cell: " ".join(re.findall(r"\d+|[^\W\d]+", re.sub(r"\s\d+:\d\d.*", "", cell))))
    orders = ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d")
    formats = [f"{order} {year}" for order in orders for year in ("%Y", "%y")] + ["%Y %m %d"]
    readings = [pd.to_datetime(words, format=each, errors="coerce", utc=True) for each in formats]
    return [reading for reading in readings if reading.notna().all()]


def _step(values: pd.Series) -> float:
    return next((10.0**-n for n in range(3) if values.dropna().round(n).equals(values.dropna())), 0.002)


def clocks(table: pd.DataFrame, problems: list[str]) -> list[Clock]:
    """Return the table's time columns, the most precise first."""
    found = []
    for name in ("years", "days", "date", "age"):
        if name not in table:
            continue
        values = (dates if name == "date" else numbers)(table[name], problems)
        if name in ("days", "date"):
            found.append(Clock(name, values / DAYS_PER_YEAR, 0.002))
        else:
            found.append(Clock(name, values, _step(values)))
        if name == "age":
            for row in table.index[(values < 0) | (values > MAX_YEARS)]:
                problems.append(f"row {row}: an age of {table.age[row]} is not in years.")
    return sorted(found, key=lambda clock: clock.step)


def years_since_first(subjects: pd.Series, found: list[Clock], problems: list[str]) -> pd.Series:
    """Return each scan's time by the most precise column that is complete for its subject."""
    alone = ~subjects.duplicated(keep=False)
    years, step = pd.Series(np.where(alone, 0.0, np.nan), subjects.index), pd.Series(0.0, subjects.index)
    for clock in found:
        complete = clock.years.notna().groupby(subjects).transform("all")
        elapsed = (clock.years - clock.years.groupby(subjects).transform("min")).where(complete)
        for row in subjects.index[(elapsed - years).abs() > step + clock.step + SLACK_YEARS]:
            problems.append(
                f"row {row}: {clock.name} puts this scan {elapsed[row]:.2f} years after the first, another "
                f"column {years[row]:.2f}. Correct or remove one; age is the age at that scan."
            )
        step, years = step.where(years.notna(), clock.step), years.fillna(elapsed)
    for row in subjects[years.isna()].drop_duplicates().index:
        problems.append(
            f"row {row}: subject {subjects[row]!r} has several scans. Give years, days, date or age for each."
        )
    for row in subjects.index[years > MAX_YEARS]:
        problems.append(f"row {row}: {years[row]:.0f} years after the first scan. Check the column's unit.")
    return years.round(6)
