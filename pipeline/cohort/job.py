"""`lne cohort`: all that can be checked before hours are spent."""

import hashlib
import os
from pathlib import Path

import pandas as pd

from ..errors import RefusalError
from ..runtime import logger
from ..store import file_digest, replacing
from .findings import ROW, Findings, capped
from .identity import copies
from .parse.table import as_csv
from .reading import PROBLEMS_SHOWN, Cohort, examine, path_columns, table_path
from .source import AnySource, Source
from .summary import summary


def check(source: AnySource, *, images: bool = True) -> tuple[pd.DataFrame, int]:
    """Print the summary and every finding. Return the canonical table, and how many files are missing."""
    findings = Findings()
    table = examine(Source.of(source), findings, need_images=images)
    if images:
        for name in path_columns(table, source):
            findings.missing += [
                f"{row}: {path or f'no scan was found for subject {subject!r}'}"
                for row, subject, path in zip(table[ROW], table.subject, table[name], strict=True)
                if (not os.path.exists(path) if path else name == "image")  # noqa: PTH110
            ]
        findings.problems += copies(table)
    _tell(source, table, findings, None)
    return table.drop(columns=ROW), len(findings.missing)


def announce(source: AnySource, *, raw: bool = False) -> Cohort:
    """Read a source as a command starts, and say in short how. If `raw`, look for copies too."""
    findings = Findings()
    table = examine(Source.of(source), findings)
    if raw and not findings.problems:
        findings.warnings[:0] = copies(table)
    _tell(source, table, findings, PROBLEMS_SHOWN)
    return Cohort(Source.of(source), table.drop(columns=ROW))


def _tell(source: AnySource, table: pd.DataFrame, findings: Findings, shown: int | None) -> None:
    lines = findings.notes + ([] if findings.problems else summary(table))
    lines += [f"Warning: {line}" for line in capped(findings.warnings, shown)]
    lines += [f"Missing: {line}" for line in findings.missing]
    logger.info("\n".join(lines))
    findings.refuse_problems(source, shown)


def save(table: pd.DataFrame, path: Path, source: AnySource) -> None:
    """Write a canonical table with paths relative to it, and beside it a hidden file with its digest.

    Raises:
        RefusalError: `path` is an input, or holds anything but this table or what was last saved there.
    """
    start = path.parent.resolve()
    relative = {
        name: [cell and os.path.relpath(cell, start) for cell in table[name]]
        for name in path_columns(table, source)
    }
    content = as_csv(table.assign(**relative)).encode()
    new = hashlib.sha256(content).hexdigest().encode()
    record = path.parent / f".{path.name}.sha256"
    if os.path.lexists(path):
        source = Source.of(source)
        if path.exists() and any(path.samefile(each) for each in (table_path(source), source.labels) if each):
            raise RefusalError(f"{path} is an input. Give -o another name.")
        last = record.read_bytes() if record.is_file() else None
        if not path.is_file() or file_digest(path).encode() not in (new, last):
            raise RefusalError(
                f"{path} exists, and `lne cohort` did not write it, or it was edited since. "
                "Give -o another name, or delete it."
            )
    for target, data in ((path, content), (record, new)):
        with replacing(target) as partial:
            partial.write_bytes(data)
