"""Ordering scans by time and gathering them into visits: repeated rows, repeat scans and zero intervals."""

import re
import unicodedata

import pandas as pd

from ..findings import ROW, Findings, first_few
from ..pairs import MIN_INTERVAL_DAYS, REPEAT_OF
from ..parse.columns import key
from .timing import DAYS_PER_YEAR, TIME_CAUTION, WHOLE_YEARS


def _after_another(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Return the rows that agree in `columns` with an earlier one, and in `_both` the places of the two."""
    alike = table[table.duplicated(columns, keep=False)]
    groups = alike.groupby(columns, dropna=False)
    first = groups[[ROW, "subject"]].transform("first")
    return alike.assign(_both=first[ROW] + " and " + alike[ROW], _other=first.subject)[groups.cumcount() > 0]


def without_repeated_rows(table: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """Name and drop the rows that list one scan again, so that they cause no further complaints."""
    again = _after_another(table[table.image != ""], ["image"])
    for both, one, other in zip(again._both, again._other, again.subject, strict=True):
        cause = "a repeated row, with the same image" if one == other else "the same image under two subjects"
        findings.problems.append(f"{both}: {cause}. Keep one.")
    same = [
        name for name in ("subject", "session", "scan_id", "years", "days", "date", "age") if name in table
    ]
    pathless = _after_another(table[table.image == ""], same)
    findings.problems += [
        f"{both}: a repeated row of one subject and time. Keep one." for both in pathless._both
    ]
    return table.drop([*again.index, *pathless.index])


def warn_of_similar_ids(table: pd.DataFrame, findings: Findings) -> None:
    subjects = table[[ROW, "subject"]].drop_duplicates("subject")
    folded = [key(unicodedata.normalize("NFKC", each)) for each in subjects.subject]
    again = _after_another(subjects.assign(_folded=folded), ["_folded"])
    findings.warnings += [
        f"{both}: {one!r} and {other!r} differ only in case or punctuation, and count as two subjects."
        for both, one, other in zip(again._both, again._other, again.subject, strict=True)
    ]


def _natural(text: str) -> str:
    """Return a key that sorts `run-2` before `run-10`."""
    return " ".join(
        word.zfill(12) if word.isdigit() else word for word in re.findall(r"\d+|[a-z]+", text.lower())
    )


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    """Sort by time. Names only break ties, so that the order of the rows never matters."""
    tied = table[table.duplicated(["subject", "years"], keep=False)]
    names = tied.reindex(columns=["session", "image", "scan_id"], fill_value="")
    ties = pd.Series(
        [" ! ".join([*map(_natural, row), *row]) for row in names.to_numpy()], tied.index, dtype=str
    )
    return table.assign(_tie=ties).sort_values(["subject", "years", "_tie"]).drop(columns="_tie")


def in_visits(table: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """Sort the scans, name each session, and mark all but the first scan of a visit as repeats.

    A visit is a subject's session or, where that is not given, a time that is known to better than a year.
    """
    table = _in_order(table)
    vague = (table[TIME_CAUTION] == WHOLE_YEARS) | table.years.isna()
    by_time = (vague | ~table.duplicated(["subject", "years"])).groupby(table.subject).cumsum().astype(str)
    table = table.assign(session=table.session.where(table.session != "", by_time))

    visits = table.groupby(["subject", "session"])
    number, late = visits.cumcount() + 1, (table.years - visits.years.transform("min")) * DAYS_PER_YEAR
    again = _after_another(table.assign(_late=late), ["subject", "session"])
    too_late = again._late >= MIN_INTERVAL_DAYS
    findings.problems += [
        f"{both}: the same subject and session, but {days:.0f} days apart. Correct one, or number the "
        "visits by time with --column session=."
        for both, days in zip(again._both[too_late], again._late[too_late], strict=True)
    ]
    if len(repeats := again[~too_late]):
        findings.warnings.append(
            f"{len(repeats)} scans repeat another within one visit, at a zero or tiny interval. They form no "
            f"pair: the visit's first usable scan stands for it. See {first_few(repeats._both, 3)}."
        )
    table = table.assign(
        session=table.session.where(number == 1, table.session + "-repeat" + number.astype(str)),
        **{REPEAT_OF: table.session.where(number > 1, table.get(REPEAT_OF, ""))},
    )
    findings.problems += [
        f"{both}: a session has the name that lne gives to a repeat scan. Rename it."
        for both in _after_another(table, ["subject", "session"])._both
    ]

    zero = _after_another(table[(table[REPEAT_OF] == "") & table.years.notna()], ["subject", "years"])
    rounded = zero[TIME_CAUTION] == WHOLE_YEARS
    findings.warnings += [
        f"{both}: a zero interval, as far as whole years tell. They form no pair."
        for both in zero._both[rounded]
    ]
    findings.problems += [
        f"{both}: a zero interval, with no time between two visits. Correct the time, or give them one "
        "session if one repeats the other."
        for both in zero._both[~rounded]
    ]
    return table
