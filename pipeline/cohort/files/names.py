"""Telling scans from other files, and what their names say."""

import os
import re
from pathlib import Path

from ....preprocessing import Modality
from ...store import MANIFEST

IMAGE_SUFFIX = re.compile(r"\.((nii|hdr|img)(\.gz)?|mgz|mgh)$", re.IGNORECASE)
_BIDS_NAME = re.compile(r"(?P<subject>sub-[^_]+)(_ses-(?P<session>[^_]+))?(_[^_]+)+")
_NEVER_WANTED = (
    "t2w?|t2star|pd|flair|bold|(rs)?fmri|asl|pet|field.?map(ping)?|locali[sz]er|scout|survey"
    "|b1.calibration|calibration|(brain|deface)?mask|a?seg"
)
_NOT_RAW = ("derivatives", "sourcedata")
_FILES_TRIED_FOR_DICOM = 3


def stem(name: str) -> str:
    """Return a name or a path without an image's suffix, such as `.nii.gz`."""
    return IMAGE_SUFFIX.sub("", name)


def file_stem(path: str) -> str:
    """Return the `stem` of a path's last part."""
    return stem(path.rpartition("/")[2])


def bids_visit(path: str) -> tuple[str, str] | None:
    """Return the subject, with `sub-`, and the session of a file with a BIDS name."""
    match = _BIDS_NAME.fullmatch(file_stem(path))
    return (match["subject"], match["session"] or "") if match else None


def bids_root(path: str) -> str:
    """Return the folder above the subject's folder of a file with a BIDS name, or else the file's own."""
    folder, name = os.path.split(path)
    above, in_tree, _ = f"{folder}/".rpartition(f"/{name.partition('_')[0]}/")
    return (above or "/") if in_tree else folder


def is_other_contrast(name: str, modality: Modality) -> bool:
    """Tell whether a file's or a series' name says that it is not of this modality."""
    return bool(re.search(rf"(?<![a-z])({_NEVER_WANTED}|{modality.other_contrasts})(?![a-z])", name, re.I))


def is_dicom(path: Path) -> bool:
    """Tell whether a file is a DICOM image, by its suffix or its first bytes."""
    if IMAGE_SUFFIX.search(path.name) or path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() in (".dcm", ".ima") or file.read(132)[128:] == b"DICM"


def find_scans(root: Path, modality: Modality) -> list[str]:
    """Return the image files and DICOM folders under `root`, relative to it and sorted.

    Hidden files, derivatives, lne's own output and BIDS files of other modalities are passed over.
    """
    scans = []
    for name, subfolders, files in os.walk(root, followlinks=True):
        folder, relative = Path(name), Path(name).relative_to(root)
        subfolders[:] = [subfolder for subfolder in subfolders if _may_hold_scans(folder / subfolder)]
        files = sorted(file for file in files if not file.startswith("."))
        scans += [(relative / file).as_posix() for file in _images(files, modality)]
        others = [file for file in files if not file.endswith((".json", ".tsv", ".txt", ".xml", ".csv"))]
        if any(is_dicom(folder / file) for file in others[:_FILES_TRIED_FOR_DICOM]):
            scans.append(relative.as_posix())
    return sorted(scans)


def _may_hold_scans(folder: Path) -> bool:
    loops = folder.is_symlink() and any(folder.resolve() == parent.resolve() for parent in folder.parents)
    not_raw = folder.name in _NOT_RAW or (folder / MANIFEST).exists()
    return not (loops or not_raw or folder.name.startswith("."))


def _images(files: list[str], modality: Modality) -> list[str]:
    """Return the names of the images that may be of this modality. A hdr/img pair is named by its hdr."""
    wanted = re.compile(rf"(?!.*_part-(phase|real|imag)).*_({modality.bids_ending})", re.IGNORECASE)
    headers = {stem(name) for name in files if re.search(r"\.hdr(\.gz)?$", name, re.IGNORECASE)}
    return [
        name
        for name in files
        if IMAGE_SUFFIX.search(name)
        and not (stem(name) in headers and name.lower().endswith((".img", ".img.gz")))
        and (wanted.fullmatch(stem(name)) or not bids_visit(name))
    ]
