"""What reading a cohort turns up, gathered so that a person sees all of it at once."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from ..errors import RefusalError

ROW = "_row"
"""The column that says where a row came from, such as `row 5`, for as long as a table is being read."""


@dataclass
class Findings:
    """Lines for a person to read.

    Attributes:
        notes: what was taken for what.
        warnings: what is doubtful, but has a stated rule.
        missing: scans that are not there. Each fails alone.
        problems: why the cohort cannot be used.
        codes: for a row, the missing-value code that it has for a time.
    """

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    codes: dict[str, str] = field(default_factory=dict)

    def note_codes(
        self, column: object, rows: Iterable[str], cells: Iterable[str], *, is_time: bool = True
    ) -> None:
        """Record that these `cells` of a column are missing-value codes."""
        coded = dict(zip(rows, cells, strict=True))
        if is_time:
            self.codes |= {row: f"{column} {cell}" for row, cell in coded.items()}
        if coded:
            self.notes.append(
                f"{len(coded)} cells of {column} hold a missing-value code, and count as empty: "
                f"{first_few((f'{cell} in {row}' for row, cell in coded.items()), 3)}."
            )

    def refuse_problems(self, source: object, shown: int | None = None) -> None:
        """Raise a `RefusalError` that lists the first `shown` problems, if there are any."""
        if self.problems:
            raise RefusalError("\n  ".join([f"{source} cannot be used:", *capped(self.problems, shown)]))


def capped(lines: list[str], shown: int | None) -> list[str]:
    """Return the first `shown` lines and one that counts the rest, or all if `shown` is None."""
    if shown is None or len(lines) <= shown:
        return lines
    return [*lines[:shown], f"and {len(lines) - shown} more, which `lne cohort` lists."]


def first_few(items: Iterable[object], shown: int = 5) -> str:
    """Return the first few of `items` as a phrase, with a count of the rest."""
    items = list(items)
    rest = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(map(str, items[:shown])) + rest


def repeated_rows(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Return the rows that agree in `columns` with an earlier row.

    They gain `_rows`, such as `row 2 and row 5`, and `_first_subject`, the subject of the earliest such row.
    """
    alike = table[table.duplicated(columns, keep=False)]
    groups = alike.groupby(columns, dropna=False)
    first = groups[[ROW, "subject"]].transform("first")
    alike = alike.assign(_rows=first[ROW] + " and " + alike[ROW], _first_subject=first.subject)
    return alike[groups.cumcount() > 0]
