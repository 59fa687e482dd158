"""Telling scans from other files, and what their names say."""

import os
import re
from pathlib import Path

from ....preprocessing import Modality
from ...store import MANIFEST

IMAGE_SUFFIX = re.compile(r"\.((nii|hdr|img)(\.gz)?|mgz|mgh)$", re.IGNORECASE)
BIDS_NAME = re.compile(
    r"sub-(?P<subject>[^_]+)(_ses-(?P<session>[^_]+))?(?P<rest>(_[^_]+)*)_(?P<suffix>[^_]+)"
)
ADNI_PATH = re.compile(
    r"(^|/)(?P<subject>\d{3}_S_\d{4,5})/(?P<description>[^/]+)/(?P<date>\d{4}-\d\d-\d\d)_\d\d_\d\d_[\d.]+/"
)
_NEVER = (
    "t2w?|t2star|pd|flair|bold|(rs)?fmri|asl|pet|field.?map(ping)?|locali[sz]er|scout|survey"
    "|b1.calibration|calibration|(brain|deface)?mask|a?seg"
)
_NOT_RAW = ("derivatives", "sourcedata")
_FILES_TRIED_FOR_DICOM = 3


def stem(name: str) -> str:
    return IMAGE_SUFFIX.sub("", name)


def is_other_contrast(name: str, modality: Modality) -> bool:
    """Tell whether a file's or a series' name says that it is not of this modality."""
    return bool(re.search(rf"(?<![a-z])({_NEVER}|{modality.other_contrasts})(?![a-z])", name, re.IGNORECASE))


def is_dicom(path: Path) -> bool:
    if IMAGE_SUFFIX.search(path.name) or path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() in (".dcm", ".ima") or file.read(132)[128:] == b"DICM"


def find_scans(root: Path, modality: Modality) -> list[str]:
    """Return the image files and DICOM folders under `root`, relative to it. A pair is named by its hdr.

    Hidden files, derivatives, lne's own output and BIDS files of other modalities are passed over.
    """
    found = []
    for name, folders, files in os.walk(root, followlinks=True):
        folder, here = Path(name), Path(name).relative_to(root)
        folders[:] = [each for each in folders if _may_hold_scans(folder / each)]
        files = sorted(each for each in files if not each.startswith("."))
        found += [(here / each).as_posix() for each in _images(files, modality)]
        others = [each for each in files if not each.endswith((".json", ".tsv", ".txt", ".xml", ".csv"))]
        if any(is_dicom(folder / each) for each in others[:_FILES_TRIED_FOR_DICOM]):
            found.append(here.as_posix())
    return sorted(found)


def _may_hold_scans(folder: Path) -> bool:
    loops = folder.is_symlink() and any(folder.resolve() == each.resolve() for each in folder.parents)
    return not (
        loops or folder.name.startswith(".") or folder.name in _NOT_RAW or (folder / MANIFEST).exists()
    )


def _images(files: list[str], modality: Modality) -> list[str]:
    wanted = re.compile(rf"(?!.*_part-(phase|real|imag)).*_({modality.bids_ending})", re.IGNORECASE)
    headers = {stem(name) for name in files if re.search(r"\.hdr(\.gz)?$", name, re.IGNORECASE)}
    return [
        name
        for name in files
        if (suffix := IMAGE_SUFFIX.search(name))
        and not (suffix[0].lower().startswith(".img") and stem(name) in headers)
        and (wanted.fullmatch(stem(name)) or not BIDS_NAME.fullmatch(stem(name)))
    ]
