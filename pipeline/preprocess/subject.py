"""Seeing one subject through the workers, so that a scan that goes wrong costs only itself."""

from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ...preprocessing import UnusableScanError
from ..cohort import image_digest
from ..folder import digest, file_digest
from ..workers import WorkerLostError, Workers
from .outputs import Record, Scan, record_path, write_scan
from .settings import Settings
from .stages import Finished, Outcome, Prepared, finish_subject, prepare_scan


@dataclass(frozen=True)
class Subject:
    """A subject's scans in order of time, and the status that the user gave any of them, by stem."""

    label: str
    scans: list[Scan]
    overruled: dict[str, str]

    @cached_property
    def image_digests(self) -> dict[str, str]:
        return {scan.stem: image_digest(scan.image) for scan in self.scans}

    @cached_property
    def inputs(self) -> str:
        return digest(
            [
                (
                    s.stem,
                    self.image_digests[s.stem],
                    s.mask and [image_digest(s.mask)],
                    *(s.companions.digests() if s.companions else ()),
                )
                for s in self.scans
            ]
        )

    @property
    def wanted(self) -> list[Scan]:
        return [scan for scan in self.scans if self.overruled.get(scan.stem) != "failed"]

    @property
    def forced(self) -> set[str]:
        return {stem for stem, status in self.overruled.items() if status != "failed"}

    def finished_earlier(self, out: Path, settings: Settings) -> dict[str, Outcome] | None:
        """Return the outcomes of an earlier run, if this one would only repeat it."""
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
        return record.outcomes if same_choice and record.files_are_whole(out) else None

    def process(self, out: Path, settings: Settings, seconds: float, workers: Workers) -> dict[str, Outcome]:
        """Write the subject's files, then its record, and return the outcome of each wanted scan."""
        inputs, errors, prepared = self.inputs, {}, {}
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

        path = record_path(out, settings, self.label)
        if (earlier := Record.read(path)) is not None:
            earlier.remove_files(out)
        together = sum(each.volume is not None for each in finished.values())
        for scan in self.scans:
            if scan.stem in finished:
                files = write_scan(scan, finished[scan.stem], together, out, settings)
                outcomes[scan.stem] = replace(finished[scan.stem].outcome, files=files)
        digests = {
            name: file_digest(out / name) for each in outcomes.values() for name in each.files.values()
        }
        repeatable = all(isinstance(error, UnusableScanError) for error in errors.values())
        Record(settings.name, inputs, repeatable, outcomes, digests).write(path)
        return outcomes

    def _finish(
        self, prepared: dict[str, Prepared], settings: Settings, workers: Workers, seconds: float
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
