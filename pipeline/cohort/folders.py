"""A cohort that is only files: a folder in one of the layouts, loose scans, or a single one."""

from pathlib import Path

import pandas as pd

from ..errors import RefusalError
from .files.names import find_scans, is_other_contrast, stem
from .findings import ROW, Findings, first_few
from .layouts import LAYOUTS, Bids, Layout, PathFields, read_path
from .parse.columns import DATES, NUMBERS, Choices
from .parse.values import as_text
from .time.timing import TIME_CAUTION, UNKNOWN_TIME, has_time

_LOOSE = Layout()
"""The layout of a scan that no other recognises. It is a subject of its own."""


def read_folder(path: Path, choices: Choices, findings: Findings, need_images: bool) -> pd.DataFrame:
    """Return the scans at `path`, with `image` relative to it or, for a single file, to its folder."""
    modality, top = choices.modality, path.resolve().name
    names = [path.name] if path.is_file() else find_scans(path, modality)
    rows, layouts = [], []
    for name in names:
        loose = _LOOSE, PathFields(stem(top if name == "." else name))
        layout, fields = next(read_path(f"{top}/{name}"), loose)
        if not is_other_contrast(fields.series, modality):
            rows.append((fields.subject, fields.session, fields.date, name, name))
            layouts.append(layout)
    if len(rows) < len(names):
        findings.notes.append(
            f"{len(names) - len(rows)} scans are no {modality.adjective} MRI, and are left out."
        )
    if layouts.count(_LOOSE) > 1:
        findings.warnings.append(
            f"{layouts.count(_LOOSE)} scans have neither BIDS nor ADNI names, so each is a subject of its "
            "own. To say whose they are, give a table as SOURCE and this folder as --images."
        )
    table = pd.DataFrame(rows, columns=["subject", "session", "date", "image", ROW]).astype({"date": float})
    if table.date.isna().all():
        table = table.drop(columns="date")
    # A folder without scans may still have BIDS's tables, which can be checked alone.
    layout = next((layout for layout in LAYOUTS if layout in layouts), _LOOSE) if rows else Bids()
    table = (layout if path.is_dir() else _LOOSE).describe_folder(path, table, choices, findings, need_images)
    if table.empty:
        raise RefusalError(
            f"{path} holds neither cohort.csv nor {modality.adjective} NIfTI, MGZ or DICOM scans."
        )
    return table.assign(**{name: as_text(table[name]) for name in table if name not in (*NUMBERS, *DATES)})


def with_unknown_times(table: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """Mark the visits that no file dates. They can be preprocessed and embedded, so they are no problem."""
    timed = has_time(table)
    table = table.assign(session=table.session.mask((table.session == "") & ~timed, "1"))
    timed = timed.groupby([table.subject, table.session]).transform("any")
    unknown = ~timed & (table.groupby("subject").session.transform("nunique") > 1)
    if unknown.any():
        findings.warnings.append(
            f"Nothing says when {unknown.sum()} scans were taken, so they form no pair: "
            f"{first_few(table[ROW][unknown], 3)}. Give acq_time or age in sessions.tsv, or list them in a "
            "table."
        )
    return table.assign(**{TIME_CAUTION: unknown.map({True: UNKNOWN_TIME, False: ""}).astype(str)})
