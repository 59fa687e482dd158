"""The date and the scanner of a DICOM series. No field that names or dates the patient is read."""

from os.path import isdir
from pathlib import Path
from typing import Any

import pandas as pd

from ..findings import Findings
from ..parse.values import day_of
from ..time.codes import without_time_codes
from ..time.timing import has_time
from .names import is_dicom

_TAGS = {
    "StudyDate": "0008|0020",
    "Manufacturer": "0008|0070",
    "ManufacturersModelName": "0008|1090",
    "DeviceSerialNumber": "0018|1000",
    "MagneticFieldStrength": "0018|0087",
}


def _header(folder: Path) -> dict[str, str]:
    import SimpleITK  # It takes a while to load, and most cohorts have no DICOM.

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    try:
        reader.SetFileName(str(next(filter(is_dicom, sorted(folder.glob("[!.]*"))))))
        reader.ReadImageInformation()
    except (StopIteration, RuntimeError, OSError):
        return {}
    values = {name: reader.GetMetaData(tag) for name, tag in _TAGS.items() if reader.HasMetaDataKey(tag)}
    return {name: value.encode(errors="replace").decode().strip(" \0") for name, value in values.items()}


def dicom_headers(images: pd.Series) -> dict[Any, dict[str, str]]:
    """Return the header of each row whose image is a folder, with the fields named as in a BIDS sidecar."""
    return {row: _header(Path(image)) for row, image in images.items() if isdir(image)}  # noqa: PTH112


def with_study_dates(
    table: pd.DataFrame, headers: dict[Any, dict[str, str]], findings: Findings
) -> pd.DataFrame:
    """Give `date` from the headers to a table that has no time at all."""
    dates = pd.Series({row: day_of(each.get("StudyDate", "")) for row, each in headers.items()}, dtype=float)
    if "date" in table or has_time(table).any() or dates.isna().all():
        return table
    findings.notes.append("The date is that of the DICOM headers.")
    return without_time_codes(table.assign(date=dates), findings)
