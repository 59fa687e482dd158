"""Refusing a run that would cost finished files, because what they were made from is out of reach."""

from collections.abc import Collection
from pathlib import Path

from ..cohort import first_few
from ..errors import RefusalError
from .outputs import Record, Scan
from .overrules import OVERRIDES
from .staging import stems_with_files
from .subject import Subject


def require_listed(out: Path, records: Collection[Record], scans: list[Scan]) -> None:
    """Refuse the scans that a folder was searched for, if one that has files in `out` is not among them.

    A table says which scans are wanted. A folder that is partly unmounted looks like one that has shrunk.
    """
    finished = stems_with_files(out)
    own = {stem for record in records for stem in record.with_own_t1w}
    outcomes = (each for record in records for each in record.outcomes.items())
    corrected = {stem for stem, outcome in outcomes if "distortion_mm" in outcome.metrics}
    lost = finished - {scan.stem for scan in scans}
    for _, _, stem, series in scans:
        if series and stem in finished:
            lost_own, lost_all = stem in own and not series.has_own_t1w, stem in corrected and not series.t1w
            if lost_own or lost_all:
                lost.add(f"{stem} (its T1w)")
    if lost:
        raise RefusalError(
            f"{out} has files made from scans that the source no longer holds: {first_few(sorted(lost))}. Nothing "
            "was changed. Bring them back, and run it again. To do without one, delete the files in "
            f"{out} whose names start like that, or give a table of the scans that you want."
        )


def require_readable(out: Path, subjects: list[Subject]) -> None:
    """Refuse if a wanted scan that has files in `out` can no longer be read, or its mask or gradients."""
    finished = stems_with_files(out)
    lost = [
        f"the {column} of {scan.stem} ({path or 'not found'})"
        for subject in subjects
        for scan in subject.wanted
        for column, path in scan.files.items()
        if scan.stem in finished and not subject.digests[path]
    ]
    if lost:
        raise RefusalError(
            f"{out} has files made from what is now missing or unreadable: {first_few(lost, 3)}. Nothing was "
            "changed. Bring it back or correct its path, and run it again. To do without a scan, give it the "
            f"status failed in {out / OVERRIDES}."
        )
