"""Finding the scans behind a SOURCE: a table, a folder or one image."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import RefusalError
from ..folder import MANIFEST, digest
from .canonical import read_cohort

_NIFTI = re.compile(r"(.+)\.nii(\.gz)?", re.IGNORECASE)
_BIDS = re.compile(r"sub-(?P<subject>[^_]+)(_ses-(?P<session>[^_]+))?(?P<rest>(_[^_]+)*)_(?P<suffix>[^_]+)")


def read_source(source: str | Path) -> pd.DataFrame:
    """Return the canonical table of a table, a folder with `cohort.csv`, a folder of NIfTI, or one image."""
    source = Path(source)
    if not source.exists():
        raise RefusalError(f"{source} does not exist.")
    if source.is_file():
        return _from_names([source], source.parent) if _NIFTI.fullmatch(source.name) else read_cohort(source)
    if (source / "cohort.csv").is_file():
        return read_cohort(source / "cohort.csv")
    if (source / MANIFEST).is_file():
        raise RefusalError(f"{source} has no cohort.csv. If its command was cut short, run that again.")
    return _from_names(sorted(path for path in source.rglob("*") if _is_input(path, source)), source)


def source_digest(source: Path) -> str:
    """Return a hash of where a source lies. A folder and its `cohort.csv` are the same source."""
    table = source / "cohort.csv"
    return digest(str((table if table.is_file() else source).resolve()))


def _is_input(path: Path, root: Path) -> bool:
    """Tell a raw image from hidden files, derivatives and lne's own output."""
    relative = path.relative_to(root)
    name = _NIFTI.fullmatch(path.name)
    return (
        name is not None
        and ((bids := _BIDS.fullmatch(name[1])) is None or bids["suffix"].lower() in ("t1w", "t1"))
        and not any(part.startswith(".") or part == "derivatives" for part in relative.parts)
        and not any((root / parent / MANIFEST).exists() for parent in relative.parents)
    )


def _from_names(paths: list[Path], root: Path) -> pd.DataFrame:
    """Group scans by BIDS names; any other file is a subject of its own. Names tell no time."""
    rows = []
    for path in paths:
        stem = _NIFTI.sub(r"\1", path.relative_to(root).as_posix())
        bids = _BIDS.fullmatch(stem.rpartition("/")[2])
        who = (f"sub-{bids['subject']}", (bids["session"] or "1") + bids["rest"]) if bids else (stem, "1")
        rows.append((*who, str(path.absolute())))
    table = pd.DataFrame(rows, columns=["subject", "session", "image"])
    if table.empty:
        raise RefusalError(f"{root} holds neither cohort.csv nor T1-weighted .nii or .nii.gz files.")
    if len(twice := table.image[table.duplicated(["subject", "session"])]):
        raise RefusalError(f"{twice.iloc[0]} names the same scan as another file. List the scans in a table.")
    table["years"] = np.where(table.subject.duplicated(keep=False), np.nan, 0.0)
    return table.sort_values("subject", kind="stable", ignore_index=True)
