"""Seeing one subject through the workers, so that a scan that goes wrong costs only itself."""

from collections.abc import Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from pathlib import Path

from ...preprocessing import UnusableScanError
from ..cohort import stored_digest
from ..dataset import VolumeSettings
from ..runtime import WorkerLostError, Workers
from ..store import digest, file_digest
from .outputs import Record, Scan, record_path, write_scan
from .stages import Finished, Outcome, Prepared, finish_subject, prepare_scan
from .staging import staging_folder, stems_with_files


class UnfinishedError(Exception):
    """A subject's earlier files were left as they are. The arguments name each failed scan, and the cause."""


def inputs_digest(scans: list[Scan], digests: Mapping[str, str]) -> str:
    """Return one hash of a subject's scans and all that goes with them, from the hash of each path."""
    rows = []
    for scan in scans:
        row = [scan.stem, digests[scan.image], scan.mask and [digests[scan.mask]]]
        if scan.companions:
            row += [path and digests[path] for path in scan.companions.files.values()]
            row.append(scan.companions.phase_encoding)
        rows.append(row)
    return digest(rows)


@dataclass(frozen=True)
class Subject:
    """One subject's part in a run.

    Attributes:
        scans: in order of time.
        overruled: the status that the user gave any of them, by stem.
        digests: the hash of the bytes of each of the scans' `files`, by path. Empty if it cannot be read.
    """

    label: str
    scans: list[Scan]
    overruled: dict[str, str]
    digests: dict[str, str]

    @property
    def inputs(self) -> str:
        return inputs_digest(self.scans, self.digests)

    @property
    def wanted(self) -> list[Scan]:
        return [scan for scan in self.scans if self.overruled.get(scan.stem) != "failed"]

    @property
    def forced(self) -> set[str]:
        return {stem for stem, status in self.overruled.items() if status != "failed"}

    def finished_earlier(self, out: Path, settings: VolumeSettings) -> Record | None:
        """Return the record of an earlier run, if this one would only repeat it."""
        record = Record.read(record_path(out, settings, self.label))
        if (
            record is None
            or not record.repeatable
            or (record.recipe, record.inputs) != (settings.name, self.inputs)
        ):
            return None
        same_choice = set(record.outcomes) == {scan.stem for scan in self.wanted} and all(
            ("image" in outcome.files) == (stem in self.forced)
            for stem, outcome in record.outcomes.items()
            if outcome.status == "failed" and outcome.files
        )
        return record if same_choice and record.files_are_whole(out) else None

    def process(self, out: Path, settings: VolumeSettings, seconds: float, workers: Workers) -> Record:
        """Write the subject's files, then its record. Files that would overwrite others are staged.

        Raises:
            UnfinishedError: a scan that has files from an earlier run gave none this time.
        """
        errors, prepared = {}, {}
        futures = {
            scan.stem: workers.submit(
                prepare_scan, scan.image, scan.mask, settings.recipe, scan.companions, seconds=seconds
            )
            for scan in self.wanted
        }
        for stem, future in futures.items():
            if (error := future.exception()) is None:
                prepared[stem] = future.result()
            else:
                errors[stem] = error
        try:
            finished = self._finish(prepared, settings, workers, seconds) if prepared else {}
        except Exception as error:
            finished, errors = {}, errors | dict.fromkeys(prepared, error)
        outcomes = {stem: Outcome("failed", _reason(error)) for stem, error in errors.items()}

        with_files = stems_with_files(out, self.label, settings.label)
        # The scans of a forecast's pair are usable, so neither may be left without its volume.
        if lost := sorted(stem for stem in errors if stem in with_files or settings.forecast):
            raise UnfinishedError(*(f"{stem} ({outcomes[stem].reason})" for stem in lost))
        staged = staging_folder(self.label) if with_files else ""
        path = record_path(out, settings, self.label)
        earlier = Record.read(path)
        together = sum(each.volume is not None for each in finished.values())
        for scan in self.scans:
            if scan.stem in finished:
                files = write_scan(scan, finished[scan.stem], together, out / staged, settings)
                outcomes[scan.stem] = replace(finished[scan.stem].outcome, files=files)
        names = [name for each in outcomes.values() for name in each.files.values()]
        record = Record(
            recipe=settings.name,
            inputs=self.inputs,
            repeatable=all(
                isinstance(errors[scan.stem], UnusableScanError) and self._is_unchanged(scan)
                for scan in self.scans
                if scan.stem in errors
            ),
            outcomes=outcomes,
            digests={name: file_digest(out / staged / name) for name in names},
            with_own_t1w=[
                each.stem for each in self.scans if each.companions and each.companions.has_own_t1w
            ],
            staged=staged,
            superseded=sorted({*earlier.digests, *earlier.superseded} - {*names}) if earlier else [],
        )
        record.write(path)
        return record

    def _is_unchanged(self, scan: Scan) -> bool:
        """A share may be unmounted between a scan's being hashed and its being read."""
        return all(stored_digest(path) == self.digests[path] for path in scan.files.values())

    def _finish(
        self, prepared: dict[str, Prepared], settings: VolumeSettings, workers: Workers, seconds: float
    ) -> dict[str, Finished]:
        job = finish_subject, prepared, self.forced, settings
        try:
            return workers.submit(*job, seconds=seconds * len(prepared)).result()
        except WorkerLostError:
            # No one scan is to blame, and each has passed alone, so they get a second try.
            return workers.submit(*job, seconds=seconds * len(prepared)).result()


def _reason(error: BaseException) -> str:
    if isinstance(error, CancelledError):
        raise error
    if isinstance(error, UnusableScanError):
        return str(error)
    if isinstance(error, WorkerLostError):
        return f"{error}: run the command again, with fewer --workers or a longer --timeout"
    # Libraries fail in many ways on odd images, and one scan must not stop a cohort.
    return f"preprocessing stopped with {type(error).__name__}: {' '.join(str(error).split())[:200]}"
