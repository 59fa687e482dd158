"""A split as a table with the columns `subject` and `fold`."""

import re
from pathlib import Path

import pandas as pd

from ...cohort import ROLES, ROW, Findings, NoHeaderError, first_few, key, read_table, write_table
from ...errors import RefusalError
from ...runtime import logger
from .cohort import plain
from .splits import TRAINING, VALIDATION

PROBLEMS_SHOWN = 10
_HEADERS = {"subject": set().union(*ROLES["subject"]), "fold": {"fold", "split", "set"}}
_WORDS = {
    **dict.fromkeys(("val", "valid", "validate", "validation"), VALIDATION),
    **dict.fromkeys(("train", "training"), TRAINING),
    **dict.fromkeys(("test", "testing"), "1"),
}


def write_split(split: pd.Series, path: Path) -> None:
    """Write a split as the table that `read_split` reads."""
    write_table(split.rename("fold").rename_axis("subject").reset_index(), path)


def _column(names: list[str], role: str) -> list[str]:
    return [n for n in names if key(n) == role] or [n for n in names if key(n) in _HEADERS[role]]


def _fold(cell: str) -> str | None:
    number = re.fullmatch(r"(?:fold[-_]?)?(\d{1,6})", cell)
    return str(int(number[1])) if number else _WORDS.get(cell)


def read_split(path: Path, subjects: pd.Index) -> pd.Series:
    """Return the fold of each of the cohort's `subjects`. Rows of other subjects are passed over."""
    findings = Findings()
    try:
        table = read_table(path, lambda row: all(_column(row, role) for role in _HEADERS), findings)
    except NoHeaderError:
        raise RefusalError(f"{path} has no header row with the columns subject and fold.") from None
    columns = {role: _column(list(table), role) for role in _HEADERS}
    for role, names in columns.items():
        if len(names) > 1:
            raise RefusalError(f"{path}: {names[0]!r} and {names[1]!r} could each be the {role}. Rename one.")
    cells, listed = table[columns["fold"][0]], table[columns["subject"][0]].str.normalize("NFC")
    folds, in_cohort = plain(cells).map(_fold), subjects.str.normalize("NFC")
    findings.problems += [
        f"{row}: the fold is {cell!r}. Write a whole number from 0 up, train, validation or test."
        for row, cell in zip(table[ROW][folds.isna()], cells[folds.isna()], strict=True)
    ]
    tested = plain(cells[folds.notna() & ~folds.isin([TRAINING, VALIDATION])]).str.startswith("test")
    if tested.any() and not tested.all():
        findings.problems.append("It has both numbered folds and test. Use one or the other.")
    if twice := listed[folds.groupby(listed).transform("nunique") > 1].unique().tolist():
        findings.problems.append(f"These subjects have more than one fold: {first_few(twice)}.")
    if len(lacking := subjects[~in_cohort.isin(listed)]):
        findings.problems.append(f"These subjects of the cohort have no row: {first_few(lacking)}.")
    findings.refuse_problems(path, PROBLEMS_SHOWN)
    if others := listed[~listed.isin(in_cohort)].unique().tolist():
        logger.info(f"{path.name} has subjects that the cohort lacks: {first_few(others)}.")
    return folds.groupby(listed).first()[in_cohort].set_axis(subjects).astype(str)
