"""A cohort that is only files: a BIDS dataset, ADNI's download, loose scans, or a single one."""

from pathlib import Path

import pandas as pd

from ....preprocessing import Modality
from ...errors import RefusalError
from ..findings import ROW, Findings, first_few
from ..parse.columns import DATES, NUMBERS, Choices
from ..parse.values import day_of
from ..time.timing import TIME_CAUTION, UNKNOWN_TIME, has_time
from .bids import BidsFolder
from .diffusion import t1w_of_sessions
from .names import ADNI_PATH, BIDS_NAME, find_scans, is_other_contrast, stem


def read_folder(path: Path, choices: Choices, findings: Findings, *, need_images: bool) -> pd.DataFrame:
    """Return the scans at `path`, with `image` relative to it or, for a single file, to its folder."""
    names = [path.name] if path.is_file() else find_scans(path, choices.modality)
    table = pd.DataFrame(
        [row for name in names if (row := _from_name(name, path, choices.modality))],
        columns=["subject", "session", "date", "image", "_kind"],
    ).astype({"subject": str, "session": str, "date": float, "image": str})
    table[ROW], kinds = table.image, table.pop("_kind")
    if len(table) < len(names):
        findings.notes.append(
            f"{len(names) - len(table)} scans are no {choices.modality.adjective} MRI, and are left out."
        )
    if (kinds == "loose").sum() > 1:
        findings.warnings.append(
            f"{(kinds == 'loose').sum()} scans have neither BIDS nor ADNI names, so each is a subject of its "
            "own. To say whose they are, give a table as SOURCE and this folder as --images."
        )
    if table.date.isna().all():
        table = table.drop(columns="date")
    if path.is_dir() and ((kinds == "bids").any() or table.empty):
        dataset = BidsFolder(path, choices, findings)
        if table.empty and not need_images and len(dataset.sessions):
            table = dataset.sessions[["subject", "session", ROW]].assign(image="")
        table = dataset.describe(table) if len(table) else table
        if choices.modality.is_series and "t1w" not in choices.columns:
            table["t1w"] = t1w_of_sessions(table, path)
    elif any(choices.columns.values()):
        raise RefusalError(f"{path} has no table for --column to choose from.")
    if table.empty:
        raise RefusalError(
            f"{path} holds neither cohort.csv nor {choices.modality.adjective} NIfTI, MGZ or DICOM scans."
        )
    text = [name for name in table if name not in (*NUMBERS, *DATES)]
    return (
        table.astype(dict.fromkeys(text, object))
        .fillna(dict.fromkeys(text, ""))
        .astype(dict.fromkeys(text, str))
    )


def _from_name(name: str, root: Path, modality: Modality) -> tuple[str, str, float | None, str, str] | None:
    if bids := BIDS_NAME.fullmatch(stem(name.rpartition("/")[2])):
        return f"sub-{bids['subject']}", bids["session"] or "", None, name, "bids"
    if adni := ADNI_PATH.search(f"{root.resolve().name}/{name}"):
        row = adni["subject"], adni["date"], day_of(adni["date"]), name, "adni"
        return None if is_other_contrast(adni["description"], modality) else row
    return stem(root.resolve().name if name == "." else name), "", None, name, "loose"


def with_unknown_times(table: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """Mark the visits that no file dates. They can be preprocessed and embedded, so they are no problem."""
    timed = has_time(table)
    table = table.assign(session=table.session.mask((table.session == "") & ~timed, "1"))
    timed = timed.groupby([table.subject, table.session]).transform("any")
    unknown = ~timed & (table.groupby("subject").session.transform("nunique") > 1)
    if unknown.any():
        findings.warnings.append(
            f"Nothing says when {unknown.sum()} scans were taken, so they form no pair: "
            f"{first_few(table[ROW][unknown], 3)}. Give acq_time or age in sessions.tsv, or list them in a table."
        )
    return table.assign(**{TIME_CAUTION: unknown.map({True: UNKNOWN_TIME, False: ""}).astype(str)})
