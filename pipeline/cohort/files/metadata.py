"""The fields that describe a scan: its DICOM header, its JSON sidecar, and the sidecars that it inherits."""

import json
from collections import defaultdict
from functools import cache, partial
from os.path import isdir
from pathlib import Path
from typing import Any

from ..findings import Findings
from .names import bids_root, bids_visit, file_stem, is_dicom, stem

# No field that names or dates the patient is read.
_DICOM_TAGS = {
    "StudyDate": "0008|0020",
    "Manufacturer": "0008|0070",
    "ManufacturersModelName": "0008|1090",
    "DeviceSerialNumber": "0018|1000",
    "MagneticFieldStrength": "0018|0087",
}


class Metadata:
    """Reads scans' fields under their BIDS names. Each folder is listed once, and each file read once.

    Attributes:
        json: returns the fields of a JSON file.
        header: returns the DICOM fields of an image, or none unless `read_dicom`.
    """

    def __init__(self, findings: Findings, *, read_dicom: bool) -> None:
        self.json = cache(partial(read_json, findings=findings))
        self.header = cache(_dicom_header if read_dicom else lambda image: {})
        self._files_by_subject = cache(_files_by_subject)

    def own(self, image: str) -> dict[str, Any]:
        """Return the fields of the image's header, overruled by those of the sidecar named like it."""
        return self.header(image) | self.json(Path(f"{stem(image)}.json"))

    def inherited(self, image: str) -> dict[str, Any]:
        """Return the fields of the other sidecars that apply. A nearer one overrules a farther one."""
        paths = self.inherited_files(image, "json")
        return {name: value for path in paths for name, value in self.json(path).items()}

    def inherited_files(self, image: str, extension: str) -> list[Path]:
        """Return the files that apply to an image by BIDS's inheritance principle, the farthest first."""
        if (visit := bids_visit(image)) is None:
            return []
        name, folders, files = file_stem(image), Path(image).parents, []
        for folder in reversed(folders[: folders.index(Path(bids_root(image))) + 1]):
            by_subject = self._files_by_subject(folder, extension)
            for other in (*by_subject[""], *by_subject[visit[0]]):
                if other != name and set(other.split("_")) <= set(name.split("_")):
                    files.append(folder / f"{other}.{extension}")
        return files


def read_json(path: Path, findings: Findings) -> dict[str, Any]:
    """Return a file's object, or an empty one if there is no file. A damaged file gets a warning."""
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError, OSError):
        findings.warnings.append(f"{path} is no JSON object, so what it says is not used.")
        return {}


def _files_by_subject(folder: Path, extension: str) -> dict[str, list[str]]:
    """Return a folder's files without their extension, shortest first. Those of no subject are under ""."""
    by_subject = defaultdict(list)
    for name in sorted((path.stem for path in folder.glob(f"*.{extension}")), key=len):
        by_subject[name.partition("_")[0] if name.startswith("sub-") else ""].append(name)
    return by_subject


def _dicom_header(image: str) -> dict[str, str]:
    if not isdir(image):  # noqa: PTH112
        return {}
    import SimpleITK  # It takes a while to load, and most cohorts have no DICOM.

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    try:
        reader.SetFileName(str(next(filter(is_dicom, sorted(Path(image).glob("[!.]*"))))))
        reader.ReadImageInformation()
    except (StopIteration, RuntimeError, OSError):
        return {}
    fields = {
        name: reader.GetMetaData(tag) for name, tag in _DICOM_TAGS.items() if reader.HasMetaDataKey(tag)
    }
    return {name: value.encode(errors="replace").decode().strip(" \0") for name, value in fields.items()}
