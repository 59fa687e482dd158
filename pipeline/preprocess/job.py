"""Preprocessing a cohort into a BIDS derivative."""

from importlib.metadata import version
from pathlib import Path

import pandas as pd

from ..cohort import file_labels, read_source, source_digest, write_table
from ..errors import RefusalError
from ..folder import claimed, write_json
from ..workers import run_all
from .subject import RECORDS, Outcome, Scan, inputs_digest, process_subject, read_record
from .volumes import ALIGNMENTS, recipe_name, recipe_of

KIND = "preprocessed volumes"


def preprocess(
    source: str | Path, out: str | Path, *, alignment: str = "subject", workers: int | None = None
) -> pd.DataFrame:
    """Write the volumes of `source`, `cohort.csv` and `qc.csv` to `out`, and return the latter's rows.

    Run again, it redoes only the subjects whose scans changed or whose files are missing.
    """
    if alignment not in ALIGNMENTS:
        raise RefusalError(f"The alignment is {alignment!r}; choose from {', '.join(ALIGNMENTS)}.")
    out, cohort = Path(out), read_source(source)
    if all(recipe_of(path) for path in cohort.image):
        raise RefusalError(f"{source} is already preprocessed. Give it to `lne train` or `lne embed`.")
    subjects = _scans_by_subject(cohort)
    with claimed(out, KIND, {"recipe": recipe_name(alignment)}):
        _require_same_cohort(out, Path(source), subjects)
        # Until every subject is done, the folder must not pass for a finished one.
        (out / "cohort.csv").unlink(missing_ok=True)
        tasks = [(label, scans, out.absolute(), alignment) for label, scans in subjects.items()]
        outcomes = [
            each for done in run_all(process_subject, tasks, workers, "Preprocessing") for each in done
        ]
        description = {
            "Name": "Volumes for Longitudinal Neighbourhood Embedding",
            "BIDSVersion": "1.9.0",
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": "lne", "Version": version("lne-mri")}],
        }
        write_json(out / "dataset_description.json", description)
        verdicts = pd.DataFrame([{"status": o.status, "reason": o.reason, **o.metrics} for o in outcomes])
        qc = pd.concat([cohort[["subject", "session"]], verdicts.round(4)], axis=1)
        write_table(qc, out / "qc.csv")
        write_table(_usable(cohort, outcomes), out / "cohort.csv")
    return qc


def _scans_by_subject(cohort: pd.DataFrame) -> dict[str, list[Scan]]:
    labels, subjects = file_labels(cohort.subject), {}
    for subject, rows in cohort.groupby("subject", sort=False):
        label, sessions = labels[str(subject)], file_labels(rows.session)
        subjects[label] = [
            Scan(image, f"sub-{label}/ses-{sessions[session]}/anat/sub-{label}_ses-{sessions[session]}")
            for image, session in zip(rows.image, rows.session, strict=True)
        ]
    return subjects


def _require_same_cohort(out: Path, source: Path, subjects: dict[str, list[Scan]]) -> None:
    """A cohort may grow, change or move, but another one must not replace it."""
    marker = out / RECORDS / f"source-{source_digest(source)[:16]}"
    if not marker.exists() and any((out / RECORDS).glob("*.json")):
        unchanged = (read_record(out, name)["inputs"] == inputs_digest(s) for name, s in subjects.items())
        if not any(unchanged):
            raise RefusalError(f"{out} holds the volumes of another cohort. Use another folder.")
    marker.parent.mkdir(exist_ok=True)
    marker.touch()


def _usable(cohort: pd.DataFrame, outcomes: list[Outcome]) -> pd.DataFrame:
    table = cohort.rename(columns={name: f"source_{name}" for name in ("mask", "transform")})
    table = table.assign(**{r: [o.files.get(r) for o in outcomes] for r in ("image", "mask", "transform")})
    table = table.dropna(subset="image")
    return table.assign(years=(table.years - table.groupby("subject").years.transform("min")).round(6))
