"""`Layout`: all that one study's or one standard's tables and folders can add to the general rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import nan
from pathlib import Path
from typing import ClassVar, NamedTuple

import pandas as pd

from ...errors import RefusalError
from ..findings import Findings
from ..parse.columns import Choices


class PathFields(NamedTuple):
    """What a scan's path states. `date` is in days since 1970, and `series` names the sequence."""

    subject: str
    session: str = ""
    date: float = nan
    series: str = ""


@dataclass
class RawTable:
    """A table before any cell is parsed: its file's name, its text and the column of each role."""

    name: str
    text: pd.DataFrame
    roles: dict[str, str]
    choices: Choices


class Layout:
    """A layout overrides what it needs. Each method sees every table or path, and passes over others'."""

    columns: ClassVar[Mapping[str, str]] = {}
    """Its column names for each role, written as in `USUAL_NAMES`."""

    def assign_roles(self, table: RawTable, findings: Findings) -> None:
        """Correct a table's roles and its order of dates, and drop the rows that are no scans."""

    def empty_missing_codes(self, table: RawTable, findings: Findings) -> None:
        """Empty the cells that hold one of the study's own missing-value codes."""

    def derive_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a parsed table with the roles that its other columns imply."""
        return table

    def read_path(self, path: str) -> PathFields | None:
        """Return what a scan's path, with forward slashes, states. None if it is not of this layout."""
        return None

    def describe_folder(
        self, folder: Path, scans: pd.DataFrame, choices: Choices, findings: Findings, need_images: bool
    ) -> pd.DataFrame:
        """Add what its own tables say to the scans of a folder in which `read_path` has recognised one."""
        if any(choices.columns.values()):
            raise RefusalError(f"{folder} has no table for --column to choose from.")
        return scans

    def subject_aliases(self, subjects: pd.Series) -> list[pd.Series]:
        """Return other ways in which a table of labels may spell these IDs, with NaN where there is none."""
        return []

    def scan_id_aliases(self, scan_id: str) -> list[str]:
        """Return other ways in which a path may spell a table's scan ID."""
        return []
