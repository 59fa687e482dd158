"""Replacing a subject's files, so that `cohort.csv` lists a whole set of one alignment at every moment.

The new files wait in a folder of their own. Once `cohort.csv` lists them there, they are copied over the old
ones. Once it lists the copies, the folder goes.
"""

import secrets
import shutil
from dataclasses import replace
from pathlib import Path

from ...store import copy_file
from .records import all_records

STAGED = ".staged"


def stems_with_files(out: Path, subject: str = "", label: str = "*") -> set[str]:
    """Return the scans of which `out` holds a file, staged or not: all, or a subject's under one `label`."""
    folders = [out / subject, out / STAGED / subject] if subject else [out]
    paths = (path for folder in folders for path in folder.rglob(f"sub-*_desc-{label}_*"))
    return {"_".join(path.name.split("_")[:2]) for path in paths}


def staging_folder(subject: str) -> str:
    """Return a new name inside the output folder. An earlier one may be what `cohort.csv` lists."""
    return f"{STAGED}/{subject}/{secrets.token_hex(4)}"


def put_in_place(out: Path) -> None:
    """Copy all staged files to their own names, and delete what they supersede."""
    for path, record in all_records(out).items():
        if record.staged and record.files_are_whole(out):
            for name in [*record.digests, *record.superseded]:
                if Path(name).is_absolute() or ".." in Path(name).parts:
                    continue  # A record that was edited must not reach files outside the folder.
                if name in record.digests:
                    copy_file(out / record.staged / name, out / name)
                elif (out / name).resolve().is_relative_to(out.resolve()):
                    (out / name).unlink(missing_ok=True)
            replace(record, staged="", superseded=[]).write(path)


def clear_staged(out: Path) -> None:
    """Delete the staging folders, once `cohort.csv` no longer lists them."""
    shutil.rmtree(out / STAGED, ignore_errors=True)
