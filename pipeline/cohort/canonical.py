"""The canonical cohort table: one row a scan, each subject's scans in order of time."""

from pathlib import Path

import pandas as pd

from ..errors import RefusalError
from .table import read_table
from .timing import clocks, years_since_first

PROBLEMS_SHOWN = 20


def _repeats(table: pd.DataFrame, columns: list[str], complaint: str) -> list[str]:
    known = table[columns].replace("", None).dropna().assign(row=lambda rows: rows.index)
    first = known.groupby(columns).row.transform("first")
    return [f"rows {first[row]} and {row}: {complaint}" for row in known.index[first != known.row]]


def read_cohort(path: Path) -> pd.DataFrame:
    """Read and check a table. `image` comes back absolute, `years` and `age` as numbers, the rest as text.

    Raises:
        RefusalError: with every problem and its row. A missing image is none: that scan fails alone.
    """
    table = read_table(path)
    if table.empty:
        raise RefusalError(f"{path} lists no scans.")
    problems = [f"row {row}: the subject is empty." for row in table.index[table.subject == ""]]
    found = clocks(table, problems)
    if not problems:
        table["years"] = years_since_first(table.subject, found, problems)
        table = table.assign(**{clock.name: clock.years for clock in found if clock.name == "age"})
        table = table.sort_values(["subject", "years"], kind="stable")
        by_time = (table.groupby("subject").cumcount() + 1).astype(str)
        table["session"] = (
            table.session.where(table.session != "", by_time) if "session" in table else by_time
        )
        folder = path.resolve().parent
        table["image"] = [cell and str(folder / cell.replace("\\", "/")) for cell in table.image]
        problems += _repeats(table, ["subject", "session"], "the same subject and session. Keep one.")
        problems += _repeats(
            table, ["subject", "years"], "no time between two scans. Keep one, or date them."
        )
        problems += _repeats(table, ["image"], "the same image. Keep one.")
    if problems:
        more = [f"and {len(problems) - PROBLEMS_SHOWN} more"] * (len(problems) > PROBLEMS_SHOWN)
        raise RefusalError("\n  ".join([f"{path} cannot be used:", *problems[:PROBLEMS_SHOWN], *more]))
    first = [name for name in ("subject", "session", "image", "years", "age") if name in table]
    return table[first + [name for name in table if name not in first]].reset_index(drop=True)
