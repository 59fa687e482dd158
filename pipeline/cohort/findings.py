"""What reading a cohort turns up, gathered so that a person sees all of it at once."""

from collections.abc import Iterable
from dataclasses import dataclass, field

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
    """

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def refuse_problems(self, source: object, shown: int | None = None) -> None:
        if self.problems:
            raise RefusalError("\n  ".join([f"{source} cannot be used:", *capped(self.problems, shown)]))


def capped(lines: list[str], shown: int | None) -> list[str]:
    if shown is None or len(lines) <= shown:
        return lines
    return [*lines[:shown], f"and {len(lines) - shown} more, which `lne cohort` lists."]


def some(items: Iterable[object], shown: int = 5) -> str:
    """Return the first few of `items` as a phrase, with a count of the rest."""
    items = list(items)
    rest = f" and {len(items) - shown} more" if len(items) > shown else ""
    return ", ".join(map(str, items[:shown])) + rest
