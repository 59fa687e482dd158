"""Preprocessing a cohort into a BIDS derivative."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from ...preprocessing import Recipe
from ..cohort import (
    CONVERSION,
    DIFFUSION_COLUMNS,
    FORECAST_IMAGE,
    AnyCohort,
    Cohort,
    Source,
    first_few,
    is_simulated,
    source_digest,
    stored_digest,
    table_path,
    write_table,
)
from ..dataset import VolumeSettings, read_header
from ..errors import RefusalError
from ..report import write_quality_page
from ..runtime import Cluster, WorkerLostError, Workers, logger, require_extra, tracked, workers_at
from ..store import claimed, write_json
from .forecast import forecast_subjects
from .history import History
from .outputs import RECORDS, Record, Scan, all_records, scans_of, stems_of
from .overrules import OVERRIDES, bind_overrides, lapse_note, overrule, read_overrides
from .own_template import with_template
from .reach import require_listed, require_readable
from .stages import Outcome
from .staging import clear_staged, put_in_place
from .subject import Subject, UnfinishedError
from .verdicts import flag_outliers

KIND = "preprocessed volumes"
LISTED = ["image", "mask", "transform"]
PICTURES = ["picture", "colour_picture"]
TIMEOUT_MINUTES = {"fast": 10, "ants": 90}


def preprocess(
    source: AnyCohort,
    out: str | Path,
    *,
    modality: str | None = None,
    recipe: str = "fast",
    alignment: str = "subject",
    skip: Iterable[str] = (),
    template: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
) -> pd.DataFrame:
    """Write the volumes of `source`, `cohort.csv`, `report.html` and `qc.csv`, and return the last's rows.

    Run again, it does only what is missing or has changed. `timeout` is the minutes that one scan may take.
    `modality` is by default the source's.

    Raises:
        RefusalError: also where files that `out` holds cannot be made anew. They and the tables are kept.
    """
    read = source if isinstance(source, Cohort) else None
    source = source.source if isinstance(source, Cohort) else Source.of(source)
    source = replace(source, modality=modality or source.modality)
    try:
        settings = VolumeSettings(Recipe(recipe, frozenset(skip), modality=source.scan_kind), alignment)
    except ValueError as error:
        raise RefusalError(f"{source} cannot be preprocessed: {error}.") from error
    if source.scan_kind.is_series:
        require_extra("dwi", "--modality dwi")
    scans = Cohort.of(read if read and read.source == source else source).scans
    out, cohort = Path(out), scans.drop(columns=FORECAST_IMAGE, errors="ignore")
    if all(read_header(path) for path in cohort.image):
        raise RefusalError(f"{source} is already preprocessed. Give it to `lne train` or `lne embed`.")
    with workers_at(scheduler, out, workers) as pool, claimed(out, KIND, {}, may_hold=(OVERRIDES,)):
        out, stems, seconds = out.absolute(), stems_of(cohort), 60 * (timeout or TIMEOUT_MINUTES[recipe])
        subjects, digests, overrides, history = _examine(source, cohort, stems, out)
        if template is not None:
            settings = with_template(settings, Path(template), out, pool)
        records = _records(subjects, out, settings, pool, seconds)
        outcomes = {stem: outcome for record in records for stem, outcome in record.outcomes.items()}
        rows = [outcomes.get(stem, Outcome("failed", "")) for stem in stems]
        files, present = (_files(records, stems, where_staged=each) for each in (False, True))
        if CONVERSION in cohort and settings.alignment == "subject":
            ordinary, apart = forecast_subjects(
                cohort[files.image.notna()], stems, subjects, source.scan_kind
            )
            pairs = _records(apart, out, replace(settings, forecast=True), pool, seconds) if apart else []
            for table, staged in ((files, False), (present, True)):
                alone = _files(pairs, stems, where_staged=staged).image
                table[FORECAST_IMAGE] = table.image.where(stems.isin(ordinary), alone)

        verdicts = pd.DataFrame([{"status": row.status, "reason": row.reason, **row.metrics} for row in rows])
        qc = flag_outliers(
            cohort[["subject", "session"]].join(verdicts), present.image.dropna().map(out.joinpath)
        )
        qc = overrule(qc, overrides, files.image.notna()).round(4)
        sessions = dict(zip(stems, cohort.session, strict=True))
        shown = files[PICTURES].assign(compared_with=[sessions.get(row.compared_with) for row in rows])
        if source.scan_kind.is_series:
            cohort = cohort.drop(columns=list(DIFFUSION_COLUMNS))
        cohort = cohort.assign(**digests, **({"simulated": "yes"} if is_simulated(source) else {}))

        _describe(out, settings)
        write_quality_page(
            out / "report.html", qc.join(shown), settings.name, settings.recipe.modality.limits
        )
        write_table(qc, out / "qc.csv")
        history.reported |= {
            stem: each for stem, each in zip(stems, digests.image_digest, strict=True) if each
        }
        history.write(out)
        write_table(_usable(cohort, present), out / "cohort.csv")
        put_in_place(out)
        write_table(_usable(cohort, files), out / "cohort.csv")
        clear_staged(out)
    return qc


def _examine(
    source: Source, cohort: pd.DataFrame, stems: pd.Series, out: Path
) -> tuple[list[Subject], pd.DataFrame, pd.DataFrame, History]:
    """Compare the raw scans with what `out` holds, and refuse if the run would cost any of that.

    Returns:
        The subjects, each row's `DIGEST_COLUMNS`, the user's overrules, and the folder's history.
    """
    scans, records = scans_of(cohort, stems, source.scan_kind), all_records(out).values()
    if lent := sum(bool(s.companions and s.companions.t1w and not s.companions.has_own_t1w) for s in scans):
        logger.info(f"{lent} series have no T1w, and take that of their subject's visit before or after.")
    subjects = _subjects(scans)
    _require_same_cohort(out, source_digest(source), records, subjects)
    if table_path(source) is None:
        require_listed(out, records, scans)
    overrides, history = read_overrides(out, cohort), History.read(out, records, subjects)

    of_bytes = {scan.stem: subject.digests[scan.image] for subject in subjects for scan in subject.scans}
    stored = stems.map(of_bytes)
    digests = pd.DataFrame(
        {"image_digest": history.image_digests(cohort.image, stored), "file_digest": stored}
    )
    overrides, history.overruled = bind_overrides(
        overrides, digests.assign(stem=stems), history.reported, history.overruled
    )
    statuses = {stems[row]: status for row, status in overrides.status[overrides.holds].items()}
    for subject in subjects:
        subject.overruled.update({s.stem: statuses[s.stem] for s in subject.scans if s.stem in statuses})
    require_readable(out, subjects)
    history.write(out)
    for row, line in overrides.line[~overrides.holds].items():
        logger.info(f"{stems[row]}: {lapse_note(line)}.")
    return subjects, digests, overrides, history


def _subjects(scans: list[Scan]) -> list[Subject]:
    """Group the scans by subject, and hash the bytes of their files."""
    paths = list({path for scan in scans for path in scan.files.values()})
    with ThreadPoolExecutor() as threads:
        digests = dict(zip(paths, threads.map(stored_digest, paths), strict=True))
    subjects: dict[str, Subject] = {}
    for scan in scans:
        label = scan.stem.split("_")[0]
        subject = subjects.setdefault(label, Subject(label, [], {}, {}))
        subject.scans.append(scan)
        subject.digests.update({path: digests[path] for path in scan.files.values()})
    return list(subjects.values())


def _require_same_cohort(
    out: Path, source: str, records: Collection[Record], subjects: list[Subject]
) -> None:
    """A cohort may grow, change or move, but another one must not replace it."""
    marker = out / RECORDS / f"source-{source[:16]}"
    earlier = {record.inputs for record in records}
    if not marker.exists() and earlier and not any(subject.inputs in earlier for subject in subjects):
        raise RefusalError(
            f"{out} holds the volumes of another cohort, or their raw scans are out of reach. "
            "Use another folder, or bring the scans back."
        )
    marker.parent.mkdir(exist_ok=True)
    marker.touch()


def _records(
    subjects: list[Subject], out: Path, settings: VolumeSettings, workers: Workers | Cluster, seconds: float
) -> list[Record]:
    """Return a record for each subject, and do the subjects that have none yet."""
    # A thread waits on each subject in hand. One more than the workers keeps them busy and memory bounded.
    threads = ThreadPoolExecutor(None if isinstance(workers, Cluster) else workers.size + 1)
    try:
        earlier = list(threads.map(lambda subject: subject.finished_earlier(out, settings), subjects))
        records = [record for record in earlier if record is not None]
        missing = [subject for subject, done in zip(subjects, earlier, strict=True) if done is None]
        count, done = sum(len(each.wanted) for each in missing), sum(len(each.outcomes) for each in records)
        scans = "scans of forecast pairs" if settings.forecast else "scans"
        logger.info(f"{count} {scans} to do on {workers.size} workers, {done} done earlier.")
        futures: dict[Future[Record], Subject] = {}
        for subject in missing:
            job = partial(subject.process, out, settings, seconds)
            futures[workers.lead(job) if isinstance(workers, Cluster) else threads.submit(job, workers)] = (
                subject
            )
        for _ in tracked(_scans_done(futures), count, "Preprocessing"):
            pass
    except BaseException as error:
        threads.shutdown(wait=False, cancel_futures=True)
        workers.stop()
        if isinstance(error, WorkerLostError):
            raise RefusalError(
                f"A subject was lost: {error}. Give the workers more memory, and run it again."
            ) from error
        raise
    finally:
        threads.shutdown()
    if failures := [line for future in futures if (failed := future.exception()) for line in failed.args]:
        raise RefusalError(
            f"{len(failures)} scans that were preprocessed earlier failed this time: {first_few(failures, 3)}. "
            "Their subjects' files and the tables are as they were, and the other work is kept. Put that "
            f"right and run it again, or give such a scan the status failed in {out / OVERRIDES}."
        )
    return records + [future.result() for future in futures]


def _scans_done(futures: dict[Future[Record], Subject]) -> Iterator[Scan]:
    """Yield a subject's scans when it ends. One that is unfinished does not stop the others."""
    for future in as_completed(futures):
        with suppress(UnfinishedError):
            future.result()
        yield from futures[future].wanted


def _files(records: list[Record], stems: pd.Series, *, where_staged: bool) -> pd.DataFrame:
    """Return each row's files, relative to the output folder: by their own names, or as they lie now."""
    files = {
        stem: {
            role: posixpath.join(record.staged, name) if where_staged else name
            for role, name in outcome.files.items()
        }
        for record in records
        for stem, outcome in record.outcomes.items()
    }
    return pd.DataFrame([files.get(stem, {}) for stem in stems], columns=[*LISTED, *PICTURES], dtype=object)


def _describe(out: Path, settings: VolumeSettings) -> None:
    description = {
        "Name": "Volumes for Longitudinal Neighbourhood Embedding",
        "BIDSVersion": "1.9.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "lne", "Version": version("lne-mri"), "Description": settings.name}],
    }
    write_json(out / "dataset_description.json", description)


def _usable(cohort: pd.DataFrame, files: pd.DataFrame) -> pd.DataFrame:
    table = cohort.rename(columns={"transform": "source_transform"}).assign(**files.drop(columns=PICTURES))
    table = table.dropna(subset="image")
    return table.assign(years=(table.years - table.groupby("subject").years.transform("min")).round(6))
