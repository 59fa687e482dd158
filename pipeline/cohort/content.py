"""Telling scans apart by what they hold."""

import hashlib
import math
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os.path import exists
from pathlib import Path
from typing import Any

import nibabel
import pandas as pd
from nibabel.openers import ImageOpener

from ..folder import digest, file_digest
from .findings import ROW

DIGEST_COLUMNS = ["image_digest", "file_digest"]
"""A preprocessed cohort's hashes of each raw scan: of its voxels, and of the bytes that store it."""
_PAIR = re.compile(r"\.(hdr|img)(?=(\.gz)?$)", re.IGNORECASE)
_PARTNER = str.maketrans("hdrimgHDRIMG", "imghdrIMGHDR")
_MIB = 2**20


def image_digest(path: str | Path) -> str:
    """Return a hash of all that one scan is stored in: a file, a hdr/img pair or a DICOM folder.

    Names do not count. It is empty if any of it cannot be read.
    """
    if path == "":
        return ""
    path = Path(path)
    try:
        if path.is_dir():
            files = [each for each in path.iterdir() if each.is_file() and not each.name.startswith(".")]
        elif _PAIR.search(path.name):
            files = [path, path.with_name(_PAIR.sub(lambda found: found[0].translate(_PARTNER), path.name))]
        else:
            return file_digest(path) if path.is_file() else ""
    except OSError:
        return ""
    digests = sorted(map(file_digest, files))
    return digest(digests) if digests and all(digests) else ""


def _voxel_digest(path: str, mebibytes: int) -> str:
    """Hash the start of the stored voxels, so that another header or compression does not hide a copy."""
    try:
        image: Any = nibabel.load(path)
        proxy, hashed = image.dataobj, hashlib.sha256()
        left = min(mebibytes * _MIB, proxy.dtype.itemsize * math.prod(map(int, proxy.shape)))
        with ImageOpener(image.file_map["image"].filename) as file:
            file.seek(proxy.offset)
            while chunk := file.read(min(left, _MIB)):
                hashed.update(chunk)
                left -= len(chunk)
    except Exception:
        # A DICOM folder, or a file that is damaged in one of nibabel's many ways, still has its bytes.
        return "" if Path(path).is_file() and Path(path).stat().st_size == 0 else image_digest(path)
    return hashed.hexdigest()


def copies(table: pd.DataFrame) -> list[str]:
    """Name the rows whose scan is a copy of an earlier row's. Only scans that start alike are read whole."""
    table = table[table.image.map(exists).astype(bool)].drop_duplicates("image")
    for mebibytes in (2, 4096):
        with ThreadPoolExecutor() as pool:
            digests = list(pool.map(partial(_voxel_digest, mebibytes=mebibytes), table.image))
        table = table.assign(_digest=digests)
        table = table[(table._digest != "") & table._digest.duplicated(keep=False)]
    first = table.groupby("_digest")[[ROW, "subject"]].transform("first")
    return [
        f"{one} and {other}: the same image by content, under "
        + (f"the subjects {a!r} and {b!r}" if a != b else f"the subject {a!r} twice")
        + ". Keep one."
        for one, other, a, b, later in zip(
            first[ROW], table[ROW], first.subject, table.subject, table._digest.duplicated(), strict=True
        )
        if later
    ]
