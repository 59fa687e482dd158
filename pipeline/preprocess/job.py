"""Preprocessing a cohort into a BIDS derivative."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from ...preprocessing.quality import limits_of
from ...preprocessing.recipe import Recipe
from ..cluster import Cluster, workers_at
from ..cohort import AnySource, Source, file_labels, read_source, source_digest, write_table
from ..cohort.diffusion import COLUMNS as DIFFUSION_COLUMNS
from ..cohort.reading import is_simulated
from ..errors import RefusalError
from ..extras import require_extra
from ..folder import claimed, write_json
from ..progress import console, tracked
from ..report.quality import write_quality_page
from ..workers import WorkerLostError, Workers
from .diffusion import companions_of
from .outputs import RECORDS, Record, Scan
from .own_template import with_template
from .settings import Settings
from .stages import Outcome
from .subject import Subject
from .verdicts import OVERRIDES, flag_outliers, overrule, read_overrides
from .volumes import recipe_of

KIND = "preprocessed volumes"
PICTURES = ["picture", "colour_picture"]
TIMEOUT_MINUTES = {"fast": 10, "ants": 90}


def preprocess(
    source: AnySource,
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
    """
    source = replace(Source.of(source), modality=modality or Source.of(source).modality)
    settings = Settings(Recipe(recipe, frozenset(skip), modality=source.modality), alignment)
    if source.modality == "dwi":
        require_extra("dwi", "--modality dwi")
    out, cohort = Path(out), read_source(source)
    if all(recipe_of(path) for path in cohort.image):
        raise RefusalError(f"{source} is already preprocessed. Give it to `lne train` or `lne embed`.")
    with workers_at(scheduler, out, workers) as pool, claimed(out, KIND, {}, may_hold=(OVERRIDES,)):
        overrides, stems, out = read_overrides(out, cohort), _stems(cohort), out.absolute()
        scans = cohort.reindex(columns=["subject", "image", "mask"], fill_value="").assign(companions=None)
        if source.modality == "dwi":
            scans["companions"], cohort = companions_of(cohort), cohort.drop(columns=list(DIFFUSION_COLUMNS))
        subjects = _subjects(scans, stems, overrides)
        _require_same_cohort(out, source_digest(source), subjects)
        if template is not None:
            settings = with_template(settings, Path(template), out, pool)
        # Until every subject is done, the folder must not pass for a finished one.
        for name in ("cohort.csv", "qc.csv", "report.html"):
            (out / name).unlink(missing_ok=True)
        outcomes = _outcomes(subjects, out, settings, pool, 60 * (timeout or TIMEOUT_MINUTES[recipe]))
        rows = [outcomes.get(stem, Outcome("failed", "")) for stem in stems]
        files = pd.DataFrame([row.files for row in rows], columns=["image", "mask", "transform", *PICTURES])

        verdicts = pd.DataFrame([{"status": row.status, "reason": row.reason, **row.metrics} for row in rows])
        qc = flag_outliers(
            cohort[["subject", "session"]].join(verdicts), files.image.dropna().map(out.joinpath)
        )
        qc = overrule(qc, overrides, files.image.notna()).round(4)
        sessions = dict(zip(stems, cohort.session, strict=True))
        shown = files[PICTURES].assign(compared_with=[sessions.get(row.compared_with) for row in rows])
        write_quality_page(out / "report.html", qc.join(shown), settings.name, limits_of(settings.recipe))
        _describe(out, settings)
        write_table(qc, out / "qc.csv")
        digests = {stem: digest for subject in subjects for stem, digest in subject.image_digests.items()}
        cohort = cohort.assign(image_digest=stems.map(digests))
        if is_simulated(source):
            cohort["simulated"] = "yes"
        write_table(_usable(cohort, files.drop(columns=PICTURES)), out / "cohort.csv")
    return qc


def _stems(cohort: pd.DataFrame) -> pd.Series:
    labels = file_labels(cohort.subject)
    sessions = cohort.groupby("subject").session.transform(lambda each: each.map(file_labels(each)))
    return "sub-" + cohort.subject.map(labels) + "_ses-" + sessions


def _subjects(cohort: pd.DataFrame, stems: pd.Series, overrides: pd.DataFrame) -> list[Subject]:
    subjects: dict[str, Subject] = {}
    statuses = overrides.status.to_dict()
    for row, subject, image, mask, companions in cohort.itertuples():
        each = subjects.setdefault(subject, Subject(stems[row].split("_")[0], [], {}))
        each.scans.append(Scan(image, mask, stems[row], companions))
        if row in statuses:
            each.overruled[stems[row]] = statuses[row]
    return list(subjects.values())


def _require_same_cohort(out: Path, source: str, subjects: list[Subject]) -> None:
    """A cohort may grow, change or move, but another one must not replace it."""
    marker = out / RECORDS / f"source-{source[:16]}"
    if not marker.exists():
        earlier = {record.inputs for record in map(Record.read, out.glob(f"{RECORDS}/*/*.json")) if record}
        if earlier and not any(subject.inputs in earlier for subject in subjects):
            raise RefusalError(f"{out} holds the volumes of another cohort. Use another folder.")
    marker.parent.mkdir(exist_ok=True)
    marker.touch()


def _outcomes(
    subjects: list[Subject], out: Path, settings: Settings, workers: Workers | Cluster, seconds: float
) -> dict[str, Outcome]:
    """Return each scan's outcome by its stem, and do the subjects that have none yet."""
    # A thread waits on each subject in hand. One more than the workers keeps them busy and memory bounded.
    threads = ThreadPoolExecutor(None if isinstance(workers, Cluster) else workers.size + 1)
    try:
        earlier = list(threads.map(lambda subject: subject.finished_earlier(out, settings), subjects))
        outcomes = {stem: outcome for done in earlier for stem, outcome in (done or {}).items()}
        missing = [subject for subject, done in zip(subjects, earlier, strict=True) if done is None]
        count = sum(len(subject.wanted) for subject in missing)
        console.print(f"{count} scans to do on {workers.size} workers, {len(outcomes)} done earlier.")
        jobs = [partial(subject.process, out, settings, seconds) for subject in missing]
        if isinstance(workers, Cluster):
            # The table needs every scan's digest, so each is taken here, and travels with its subject.
            digested = threads.map(lambda subject: subject.inputs, missing)
            futures = [workers.lead(job) for job, _ in zip(jobs, digested, strict=True)]
        else:
            futures = [threads.submit(job, workers) for job in jobs]
        scans = (scan for future in as_completed(futures) for scan in future.result().items())
        return outcomes | dict(tracked(scans, count, "Preprocessing"))
    except WorkerLostError as error:
        raise RefusalError(
            f"A subject was lost: {error}. Give the workers more memory, and run it again."
        ) from error
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        workers.stop()
        threads.shutdown()


def _describe(out: Path, settings: Settings) -> None:
    description = {
        "Name": "Volumes for Longitudinal Neighbourhood Embedding",
        "BIDSVersion": "1.9.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "lne", "Version": version("lne-mri"), "Description": settings.name}],
    }
    write_json(out / "dataset_description.json", description)


def _usable(cohort: pd.DataFrame, files: pd.DataFrame) -> pd.DataFrame:
    table = cohort.rename(columns={"transform": "source_transform"}).assign(**files).dropna(subset="image")
    return table.assign(years=(table.years - table.groupby("subject").years.transform("min")).round(6))
