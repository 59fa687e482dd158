"""Missing-value codes in time columns. They are read as empty cells, so that they never order a visit."""

import numpy as np
import pandas as pd

from ..findings import ROW, Findings
from ..parse.columns import FIRST
from ..parse.missing import CODES, SMALL_CODES
from ..parse.values import day_of, iso_dates
from .timing import DAYS_PER_YEAR, MAX_AGE, SLACK_YEARS, clocks_of
from .visit_names import named_times

# The zeros and limits of spreadsheets, SQL, SAS, SPSS and Unix, and UK Biobank's codes.
_DATES = """1800-01-01 1899-12-30 1899-12-31 1900-01-01 1901-01-01 1902-02-02 1903-03-03 1904-01-01 1960-01-01
    1969-12-31 1970-01-01 2037-07-07 2099-01-01 2099-12-31"""
DATE_CODES = [day_of(each) for each in _DATES.split()]
# Days 77 to 98 are left out: they are where a visit at three months falls.
ELAPSED_CODES = [code for code in CODES if code < 0 or code >= 99]
AGE_CODES = {0: 5, 99: 10, 99.9: 10, 99.99: 10}
"""The ages that may be codes, each with the years within which another age of the subject bears it out."""
NEAR_DATE_YEARS = 10
NAME_SLACK_YEARS = 0.5
NEAR_SHARE = 0.1
TIMES_COMMONER = 5
"""A code is this much commoner than the average day within `NEAR_SHARE` of it."""


def without_time_codes(table: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """Empty the time cells that hold a code, and note them in `findings`.

    A value that may be real, such as day 999, day -4 or age 99, stays if the table bears it out.
    """
    ages = table.filter(["age", "baseline_age"])
    impossible = ages.isin([code for code in CODES if not 0 <= code <= MAX_AGE])
    cleaned = _emptied(table, pd.concat([_date_codes(table), impossible], axis=1), findings)
    suspects = {name: cleaned[name].isin(ELAPSED_CODES) for name in cleaned.filter(["days", "years"])}
    suspects |= {name: cleaned[name].isin(AGE_CODES) for name in ages}
    if list(table)[:4] == FIRST and table.years.notna().all():
        # In a table that lne wrote, the visits that bore `days` out may have been dropped since.
        suspects.pop("days", None)
    if any(each.any() for each in suspects.values()):
        sound = cleaned.assign(**{name: cleaned[name].mask(each) for name, each in suspects.items()})
        codes = {name: each & _is_code(cleaned, sound, name) for name, each in suspects.items() if each.any()}
        cleaned = _emptied(cleaned, pd.DataFrame(codes), findings)
    return cleaned


def _emptied(table: pd.DataFrame, codes: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    for name in codes.columns[codes.any()]:
        values = table[name][codes[name]]
        cells = iso_dates(values) if name.endswith("date") else values.map("{:g}".format)
        findings.note_codes(name, table[ROW][values.index], cells)
        table = table.assign(**{name: table[name].mask(codes[name])})
        if "baseline_age" in table and not name.endswith("age"):
            # Without the time since baseline, the age at baseline would pass for the age at this scan.
            known = table.reindex(columns=["date", "baseline_date", "days", "years"]).notna()
            timed = known.days | known.years | (known.date & known.baseline_date)
            table["baseline_age"] = table.baseline_age.mask(codes[name] & ~timed)
    return table


def _date_codes(table: pd.DataFrame) -> pd.DataFrame:
    """Dates that were shifted for privacy may truly start on 1900-01-01, but then others lie near."""
    dates = table.filter(["date", "baseline_date"])
    days = dates.to_numpy(float).ravel()
    found = set(DATE_CODES) & set(days[np.isin(days, DATE_CODES)])
    others = days[~np.isin(days, DATE_CODES) & ~np.isnan(days)]
    if len(found) > 1 and not len(others):
        found.clear()
    return dates.isin(
        [day for day in found if not (abs(others - day) < NEAR_DATE_YEARS * DAYS_PER_YEAR).any()]
    )


def _is_code(table: pd.DataFrame, sound: pd.DataFrame, name: str) -> pd.Series:
    """Judge a column by another clock, else by the visits' names, else by its other values.

    Args:
        sound: the table without any value that may be a code.
    """
    if name == "baseline_age":
        return _unusual_age(table[name], sound[name], table.subject)
    unit = DAYS_PER_YEAR if name == "days" else 1
    own, others = table[name] / unit, sound[name] / unit
    clocks = {clock.name: clock for clock in clocks_of(sound)}
    rounding = clocks.pop(name).step if name in clocks else 0.0

    def error(reference: pd.Series) -> pd.Series:
        """How many years each row is from where `reference` and the subject's sound rows put it."""
        return (own - reference - (others - reference).groupby(table.subject).transform("median")).abs()

    names = named_times(table.get("session", pd.Series("", table.index, dtype=str)))
    in_order = _in_order(own, others, names, table.subject)
    if name == "age":
        code = _unusual_age(own, others, table.subject)
    else:
        code = _unusual_time(table[name], sound[name], in_order == 1)
        # A protocol may well put everyone's first visit a few days before baseline.
        first = (in_order == 1) & (names["rank"] == names["rank"].min())
        code &= ~(first & table[name].isin(SMALL_CODES) & (name == "days"))
    # Each kind of evidence, where there is any, overrules the weaker ones before it.
    off = error(names.years)
    code = code.mask(off.notna(), off > NAME_SLACK_YEARS + rounding) | (in_order == 0)
    for clock in reversed(clocks.values()):
        off = error(clock.years)
        wrong = off > SLACK_YEARS + rounding + clock.step
        code = code | wrong if clock.step == 1 else code.mask(off.notna(), wrong)
    return code.astype(bool)


def _in_order(own: pd.Series, others: pd.Series, names: pd.DataFrame, subjects: pd.Series) -> pd.Series:
    """Return 1 where a time that `others` lacks falls where its visit's name does, 0 where not, or NaN."""
    visits = names.assign(subject=subjects, time=own).dropna(subset=["rank", "time"])
    doubted = visits[others[visits.index].isna()].reset_index(names="row")
    both = doubted.merge(visits[others[visits.index].notna()], on="subject")
    comparable = (both.series_x == both.series_y) | (both.series_x.isna() != both.series_y.isna())
    both = both[comparable & (both.rank_x != both.rank_y)]
    fits = (both.rank_x < both.rank_y) == (both.time_x < both.time_y)
    return fits.groupby(both.row).all().astype(float).reindex(own.index)


def _unusual_age(ages: pd.Series, others: pd.Series, subjects: pd.Series) -> pd.Series:
    """Tell which ages lie far from the subject's other ages or, if it has none, from everyone's."""
    own = others.groupby(subjects)
    gap = np.minimum((ages - own.transform("min")).abs(), (ages - own.transform("max")).abs())
    alone = (ages == 0) & (others.min() > AGE_CODES[0]) | (ages > 2 * others.max())
    return (gap > ages.map(AGE_CODES)) | (gap.isna() & alone)


def _unusual_time(times: pd.Series, others: pd.Series, in_order: pd.Series) -> pd.Series:
    """Tell which times are commoner than those around them, or have none around and no name to fit."""
    unusual = pd.Series(False, times.index)
    for code, count in times[others.isna()].value_counts().items():
        if code in SMALL_CODES:
            # Screening visits scatter over the days before baseline, where codes take one or two values.
            before = times[times.between(-90, 0, "left") & (times != code)]
            around, share = len(before) * (before.nunique() > 2), 1.0
        else:
            reach = NEAR_SHARE * abs(code)
            around, share = ((others - code).abs() < reach).sum(), TIMES_COMMONER / (2 * reach)
        if count > 1 + share * around:
            unusual |= times == code
        elif not around:
            unusual |= (times == code) & ~in_order
    return unusual
