"""What is particular to a study or a standard. To add one, subclass `Layout` and list it in `LAYOUTS`."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ...errors import RefusalError
from ..findings import Findings
from ..parse.columns import USUAL_NAMES, Choices, interpret, note_roles, ranked_names, read_text, recognise
from ..time.codes import without_time_codes
from ..time.units import require_units
from .adni import Adni
from .bids import Bids
from .layout import Layout, PathFields, RawTable

LAYOUTS: tuple[Layout, ...] = (Bids(), Adni())
"""Of two that recognise a path, the earlier counts."""
ROLES = ranked_names(USUAL_NAMES, *(layout.columns for layout in LAYOUTS))
"""The column names that each role is recognised by, the best first."""


def read_path(path: str) -> Iterator[tuple[Layout, PathFields]]:
    """Yield each layout that recognises a scan's path, with what it reads there."""
    for layout in LAYOUTS:
        if fields := layout.read_path(path):
            yield layout, fields


def read_subject_table(
    path: Path, choices: Choices, findings: Findings, sheet: str | None = None, prefix: str = ""
) -> pd.DataFrame:
    """Return a table of scans or labels with a parsed column for each role. `prefix` starts each `ROW`."""
    text = read_text("subject", path, choices, findings, sheet, prefix)
    raw = RawTable(path.name, text, recognise(text, choices, path), choices)
    for layout in LAYOUTS:
        layout.assign_roles(raw, findings)
    if "subject" not in raw.roles:
        raise RefusalError(f"{path} needs a column of subjects. Give {choices.option}column subject=NAME.")
    note_roles(raw.roles, raw.name, findings)
    require_units(raw.text, raw.roles, {}, raw.name, findings)
    for layout in LAYOUTS:
        layout.empty_missing_codes(raw, findings)
    table = without_time_codes(interpret(raw.text, raw.roles, raw.choices, findings), findings)
    for layout in LAYOUTS:
        table = layout.derive_columns(table)
    return table
