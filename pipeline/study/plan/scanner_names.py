"""Neutral names for scanners. A scanner's own name may hold its serial number, and the report is shared."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from .cohort import StudyCohort, plain
from .tasks import Task

SCANNER = "scanner"


def scanner_names(cohort: StudyCohort) -> dict[str, str]:
    """Map each scanner, as the table spells it, to `scanner 1`, `scanner 2` and so on, the busiest first."""
    busiest_first = cohort.spelled_if_any(SCANNER).value_counts().index
    return {spelled: f"{SCANNER} {number}" for number, spelled in enumerate(busiest_first, 1)}


def shown_values(cohort: StudyCohort, column: str, values: Iterable[str]) -> list[str]:
    """Return values of a column as the report shows them: as they are, unless they are scanners."""
    if column.casefold() != SCANNER:
        return list(values)
    names = scanner_names(cohort)
    neutral = dict(zip(plain(pd.Series(list(names), dtype=str)), names.values(), strict=True))
    return [neutral[value] for value in plain(pd.Series(list(values), dtype=str))]


def with_neutral_names(task: Task, cohort: StudyCohort) -> Task:
    """Return the same task, with neutral names for any scanners among its classes or in its reference."""
    target = task.target._replace(classes=shown_values(cohort, task.target.column, task.target.classes))
    column, _, listed = (part.strip() for part in target.reference.partition("="))
    if column.casefold() == SCANNER:
        shown = shown_values(cohort, column, listed.split(","))
        target = target._replace(reference=f"{column}={','.join(shown)}")
    return replace(task, target=target, name=task.name if task.name == target.column else str(target))
