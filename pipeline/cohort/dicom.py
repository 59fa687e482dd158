"""The date and the scanner of a DICOM series. No field that names or dates the patient is read."""

from os.path import isdir
from pathlib import Path

import pandas as pd

from .cells import day_of
from .findings import Findings
from .scans import is_dicom
from .timing import has_time

_TAGS = {
    "date": ["0008|0020"],
    "scanner": ["0008|0070", "0008|1090", "0018|1000"],
    "field_strength": ["0018|0087"],
}


def _fields(folder: Path) -> dict[str, str]:
    import SimpleITK  # It takes a while to load, and most cohorts have no DICOM.

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    try:
        reader.SetFileName(str(next(filter(is_dicom, sorted(folder.glob("[!.]*"))))))
        reader.ReadImageInformation()
    except (StopIteration, RuntimeError, OSError):
        return {}
    values = {
        role: " ".join(reader.GetMetaData(tag).strip(" \0") for tag in tags if reader.HasMetaDataKey(tag))
        for role, tags in _TAGS.items()
    }
    return {role: value.encode(errors="replace").decode().strip() for role, value in values.items()}


def with_dicom_fields(table: pd.DataFrame, declined: list[str], findings: Findings) -> pd.DataFrame:
    """Add the columns that the table lacks, and the date only if it has no time at all."""
    wanted = [role for role in _TAGS if role not in table and role not in declined]
    if has_time(table).any():
        wanted = [role for role in wanted if role != "date"]
    folders = table.image[table.image.map(isdir).astype(bool) & bool(wanted)]
    fields = pd.DataFrame([_fields(Path(image)) for image in folders], folders.index, wanted, dtype=str)
    fields = fields.reindex(table.index).fillna("")
    fields = fields.loc[:, (fields != "").any()]
    if "date" in fields:
        fields["date"] = fields.date.map(day_of).astype(float)
    if len(fields.columns):
        findings.notes.append(f"From the DICOM headers: {', '.join(fields.columns)}.")
    return table.join(fields)
