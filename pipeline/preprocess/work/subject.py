"""Seeing one subject through the workers, so that a scan that goes wrong costs only itself."""

from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ....preprocessing import UnusableScanError
from ...cohort import stored_digest
from ...dataset import VolumeSettings
from ...runtime import WorkerLostError, Workers
from ...store import file_digest
from ..folder.records import Outcome, Record, record_path
from ..folder.staging import staging_folder, stems_with_files
from ..scans import Subject
from .gpu import run_on
from .outputs import write_scan
from .stages import Finished, finish_subject, prepare_scan


class UnfinishedError(Exception):
    """A subject's earlier files were left as they are. The arguments name each failed scan, and the cause."""


def process_subject(
    out: Path,
    settings: VolumeSettings,
    seconds_per_scan: float,
    device: str | None,
    subject: Subject,
    workers: Workers,
) -> Record:
    """Write a subject's files, then its record. Files that would overwrite others are staged.

    Raises:
        UnfinishedError: a scan that has files from an earlier run gave none this time.
    """
    finished, errors = _run_stages(subject, settings, workers, seconds_per_scan, device)
    outcomes = {stem: Outcome("failed", _reason(error)) for stem, error in errors.items()}
    with_files = stems_with_files(out, subject.label, settings.label)
    # The scans of a forecast's pair are usable, so neither may be left without its volume.
    if lost := sorted(stem for stem in errors if stem in with_files or settings.forecast):
        raise UnfinishedError(*(f"{stem} ({outcomes[stem].reason})" for stem in lost))

    staged = staging_folder(subject.label) if with_files else ""
    groups = [each.outcome.group for each in finished.values() if each.volume is not None]
    for scan in subject.scans:
        if scan.stem in finished:
            files = write_scan(scan, finished[scan.stem], groups, out / staged, settings)
            outcomes[scan.stem] = replace(finished[scan.stem].outcome, files=files)

    names = [name for outcome in outcomes.values() for name in outcome.files.values()]
    path = record_path(out, settings, subject)
    earlier = Record.read(path)
    record = Record(
        recipe=settings.name,
        inputs=subject.inputs,
        repeatable=_would_fail_again(subject, errors),
        outcomes=outcomes,
        digests={name: file_digest(out / staged / name) for name in names},
        with_own_t1w=[scan.stem for scan in subject.scans if scan.companions and scan.companions.has_own_t1w],
        staged=staged,
        superseded=sorted({*earlier.digests, *earlier.superseded} - {*names}) if earlier else [],
        compared=True,
        placed_as_itk=True,
    )
    record.write(path)
    return record


def _run_stages(
    subject: Subject, settings: VolumeSettings, workers: Workers, seconds: float, device: str | None
) -> tuple[dict[str, Finished], dict[str, BaseException]]:
    """Return the scans that were finished, and the error of each other, by their stems."""
    futures = {
        scan.stem: workers.submit(
            run_on,
            device,
            prepare_scan,
            scan.image,
            scan.mask,
            settings.recipe,
            scan.companions,
            scan.orientation,
            seconds=seconds,
        )
        for scan in subject.wanted
    }
    errors = {stem: error for stem, future in futures.items() if (error := future.exception()) is not None}
    prepared = {stem: future.result() for stem, future in futures.items() if stem not in errors}
    if not prepared:
        return {}, errors
    job = (run_on, device, finish_subject, prepared, subject.overruled, settings)
    seconds *= len(prepared)
    try:
        # If the worker is lost no one scan is to blame, as each has passed alone, so they get a second try.
        with suppress(WorkerLostError):
            return workers.submit(*job, seconds=seconds).result(), errors
        return workers.submit(*job, seconds=seconds).result(), errors
    except Exception as error:
        return {}, errors | dict.fromkeys(prepared, error)


def _would_fail_again(subject: Subject, errors: dict[str, BaseException]) -> bool:
    """Tell whether each error was the scan's own, not a crash or a share unmounted since it was hashed."""
    paths = [path for scan in subject.scans if scan.stem in errors for path in scan.files.values()]
    were_unusable = all(isinstance(error, UnusableScanError) for error in errors.values())
    return were_unusable and all(stored_digest(path) == subject.digests[path] for path in paths)


def _reason(error: BaseException) -> str:
    if isinstance(error, CancelledError):
        raise error
    if isinstance(error, UnusableScanError):
        return str(error)
    if isinstance(error, WorkerLostError):
        return f"{error}: run the command again, with fewer --workers or a longer --timeout"
    # Libraries fail in many ways on odd images, and one scan must not stop a cohort.
    return f"preprocessing stopped with {type(error).__name__}: {' '.join(str(error).split())[:200]}"
