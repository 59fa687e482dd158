"""Reading any SOURCE: a table, a folder or one image."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ..errors import RefusalError
from ..store import MANIFEST, read_manifest
from .canonical import canonical
from .findings import ROW, Findings
from .layouts.adni import read_layout
from .layouts.devices import with_datasets_scanners, with_listed_serials, with_scanners
from .layouts.dicom import dicom_headers, with_study_dates
from .layouts.diffusion import with_gradients
from .layouts.folders import read_folder, with_unknown_times
from .layouts.images import with_images
from .layouts.names import IMAGE_SUFFIX, is_dicom
from .pairs import FORECAST_IMAGE
from .parse.columns import Choices
from .parse.values import stated
from .source import AnySource, Source

PROBLEMS_SHOWN = 20
SIMULATED = "a simulated cohort"
"""The kind of folder that `lne simulate` writes."""


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """A source that has been read. Every job takes one in place of a source, and then reads nothing again.

    Attributes:
        scans: the canonical table, as `read_source` returns it.
    """

    source: Source
    scans: pd.DataFrame

    @staticmethod
    def of(source: "AnyCohort") -> "Cohort":
        """Read a source, unless it has been read."""
        return source if isinstance(source, Cohort) else Cohort(Source.of(source), read_source(source))

    def __repr__(self) -> str:
        return str(self.source)


AnyCohort = AnySource | Cohort


def read_source(source: AnySource) -> pd.DataFrame:
    """Return the canonical table. `image` and `mask` are absolute, times and ages numbers, the rest text.

    Raises:
        RefusalError: with the problems and their rows. A missing image is none: that scan fails alone.
    """
    findings = Findings()
    table = examine(Source.of(source), findings)
    findings.refuse_problems(source, PROBLEMS_SHOWN)
    return table.drop(columns=ROW)


def path_columns(table: pd.DataFrame, source: AnySource) -> list[str]:
    diffusion = ["bval", "bvec", "t1w"] if Source.of(source).scan_kind.is_series else []
    return list(table.filter(["image", "mask", FORECAST_IMAGE, *diffusion]))


def table_path(source: Source) -> Path | None:
    """Return the table that a source is or holds, or None if it is only scans."""
    path = Path(source)
    if not path.exists():
        raise RefusalError(f"{source} does not exist.")
    if path.is_file():
        if is_dicom(path):
            raise RefusalError(f"{source} is one DICOM file. Name the folder of its series.")
        return None if IMAGE_SUFFIX.search(path.name) else path
    if (path / "cohort.csv").is_file():
        return path / "cohort.csv"
    if (path / MANIFEST).is_file():
        raise RefusalError(f"{source} has no cohort.csv. If its command was cut short, run that again.")
    return None


def is_simulated(source: AnySource) -> bool:
    table = table_path(Source.of(source))
    try:
        return table is not None and read_manifest(table.parent, SIMULATED) is not None
    except RefusalError:
        return False


def examine(source: Source, findings: Findings, *, need_images: bool = True) -> pd.DataFrame:
    """Return the canonical table with `ROW`. It can be trusted only if `findings` gained no problem."""
    choices = Choices(source.columns, source.date_order, modality=source.scan_kind, encoding=source.encoding)
    choices.check()
    if source.images is not None and not Path(source.images).is_dir():
        raise RefusalError(f"--images {source.images} is not a folder.")
    if source.pattern is not None and source.images is None:
        raise RefusalError("--pattern needs --images, the folder to look in.")
    if (path := table_path(source)) is not None:
        table, folder = _from_table(path, source, choices, findings, need_images)
    elif source.images is not None:
        raise RefusalError(f"--images goes with a table, and {source} is none.")
    else:
        table = read_folder(Path(source), choices, findings, need_images=need_images)
        folder = Path(source) if Path(source).is_dir() else Path(source).parent
    start = str(folder.resolve())
    for name in path_columns(table, source):
        paths = [cell and _absolute(start, cell) for cell in table[name].tolist()]
        table[name] = pd.Series(paths, table.index, dtype=str)
    if source.scan_kind.is_series:
        table = with_gradients(table, findings)
    table = with_listed_serials(table)
    headers = dicom_headers(table.image) if need_images else {}
    if "date" not in source.columns:
        table = with_study_dates(table, headers, findings)
    if path and need_images:
        table = with_datasets_scanners(table, choices, findings)
    if need_images or not path:
        table = with_scanners(table, headers, choices, findings)
    return canonical(table if path else with_unknown_times(table, findings), source, findings)


def _absolute(start: str, cell: str) -> str:
    path = os.path.join(start, os.path.expanduser(cell.replace("\\", "/")))  # noqa: PTH111, PTH118
    # After a linked folder, `..` leads elsewhere than it seems to.
    folder, name = os.path.split(path)
    return os.path.normpath(f"{os.path.realpath(folder)}/{name}" if ".." in cell else path)


def _from_table(
    path: Path, source: Source, choices: Choices, findings: Findings, need_images: bool
) -> tuple[pd.DataFrame, Path]:
    """Return the rows, and the folder that their paths start from."""
    table = read_layout(path, choices, findings, source.sheet)
    if table.empty:
        findings.refuse_problems(path, PROBLEMS_SHOWN)
        raise RefusalError(f"{path} lists no scans.")
    for name in [*path_columns(table, source), *table.filter(["scan_id", "phase_encoding"])]:
        table[name] = stated(table[name]).reindex(table.index, fill_value="")
    table["session"] = table.get("session", "")
    has_paths = "image" in table and (table.image != "").any() and source.pattern is None
    if source.images is not None and not has_paths:
        table = with_images(table, source, findings)
    elif "image" not in table and need_images:
        raise RefusalError(
            f"{path} has no column 'image'. Name the one with paths with --column image=NAME, or the scans' "
            "folder with --images DIR. `lne cohort --no-images` checks the table alone."
        )
    return table.assign(image=table.get("image", "")), Path(source.images or path.resolve().parent)
