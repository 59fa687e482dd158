"""Simulating a cohort: who its subjects are, and what is written for each."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...preprocessing import Modality, UnusableScanError, as_nifti
from ..cohort import ROW, SIMULATED, AnyCohort, Cohort, copies, first_few, stored_digest, write_table
from ..errors import RefusalError
from ..runtime import run_all
from ..store import claimed, digest, file_labels, replacing, write_json
from .adolescents import ADOLESCENTS
from .adults import ADULTS
from .head import FIELD_SPACING
from .population import Person

POPULATIONS = {"t1w": ADULTS, "fa": ADOLESCENTS}
"""What is simulated for each modality."""
DEFAULT_SUBJECTS = 40
TRAITS = ("sex", "scanner")
"""Columns of a real head that stay true of its simulated visits."""


class Plan(NamedTuple):
    """What all subjects share."""

    out: Path
    visits: int
    seed: int
    spacing: float
    modality: str


def simulate(
    out: str | Path,
    *,
    source: AnyCohort | None = None,
    modality: str = "t1w",
    subjects: int | None = None,
    visits: int = 3,
    seed: int = 0,
    spacing: float | None = None,
    workers: int | None = None,
) -> dict[str, str]:
    """Write raw scans, `cohort.csv` and `truth.csv` to `out`.

    Returns:
        The subjects of `source` whose heads could not be used, each with the reason.
    """
    if source is not None and spacing is not None:
        raise RefusalError("Real heads keep their own voxel size. Leave out --spacing or --from.")
    population = POPULATIONS.get(modality)
    if population is None or (source is not None and not population.takes_real_heads):
        raise RefusalError("lne simulates --modality t1w, or fa without --from.")
    rng, out = np.random.default_rng(seed), Path(out)
    real = None if source is None else Cohort.of(source).scans.drop_duplicates("subject")
    if real is None:
        people = _made_people(subjects, population.ages, rng)
    else:
        people = _real_people(real, source, subjects, rng)
    labels = file_labels(person.subject for person in people)
    heads = None if real is None else _heads_digest(people, labels, out)
    groups = rng.permutation(np.resize(population.groups, len(people))).tolist()
    plan = Plan(out.absolute(), visits, seed, spacing or FIELD_SPACING, modality)
    tasks = [
        (person, labels[person.subject], group, plan) for person, group in zip(people, groups, strict=True)
    ]
    settings = {"subjects": len(people), "visits": visits, "seed": seed, "spacing": spacing, "heads": heads}
    if population.version is not None:
        settings["version"] = population.version

    with claimed(out, SIMULATED, settings | {"modality": modality}):
        results = list(run_all(_simulate_subject, tasks, workers, "Simulating"))
        failed = {p.subject: why for p, why in zip(people, results, strict=True) if isinstance(why, str)}
        table = pd.DataFrame([row for rows in results if not isinstance(rows, str) for row in rows])
        if table.empty:
            raise RefusalError(f"No head of {source} can be used. The first: {results[0]}.")
        write_table(table.drop(columns="image"), out / "truth.csv")
        cohort = table[["subject", "session", "image", "years", "age", population.label_column]]
        if real is not None:
            cohort = cohort.merge(real.filter(["subject", *TRAITS]), on="subject", how="left")
        write_table(cohort, out / "cohort.csv")
    return failed


def _made_people(count: int | None, span: tuple[float, float], rng: np.random.Generator) -> list[Person]:
    ages = rng.uniform(*span, count or DEFAULT_SUBJECTS).round(2)
    return [Person(f"sim{number:04}", float(age)) for number, age in enumerate(ages, 1)]


def _real_people(
    heads: pd.DataFrame, source: object, count: int | None, rng: np.random.Generator
) -> list[Person]:
    heads = heads.reindex(columns=["subject", "age", "image"])
    if count is not None and count > len(heads):
        raise RefusalError(
            f"{source} has {len(heads)} heads, fewer than the {count} subjects asked for. "
            "One head as two subjects would leak across splits: ask for fewer."
        )
    chosen = np.sort(rng.permutation(len(heads))[:count])
    heads = heads.iloc[chosen]
    if twins := copies(heads.assign(**{ROW: heads.image})):
        raise RefusalError(f"One head as two subjects would leak across splits. {twins[0]}")
    return [Person(*row) for row in heads.itertuples(index=False)]


def _heads_digest(people: list[Person], labels: dict[str, str], out: Path) -> str:
    """Return one hash of the real heads. Refuse if one that `out` has scans of can no longer be read."""
    digests = {person.subject: stored_digest(person.image or "") for person in people}
    if lost := [name for name in digests if not digests[name] and _record_path(out, labels[name]).exists()]:
        raise RefusalError(
            f"{out} has scans made from heads that are now missing or unreadable: {first_few(lost)}. "
            "Nothing was changed. Bring them back, and run it again."
        )
    return digest([(person.subject, person.age, digests[person.subject]) for person in people])


def _record_path(out: Path, label: str) -> Path:
    return out / ".records" / f"{label}.json"


def _simulate_subject(person: Person, label: str, group: str, plan: Plan) -> list[dict[str, Any]] | str:
    """Return the truth of each visit, or the reason why the head cannot be used."""
    record = _record_path(plan.out, label)
    with suppress(FileNotFoundError, ValueError):  # Without a whole record, the subject is made again.
        rows = json.loads(record.read_bytes())
        if all((plan.out / row["image"]).is_file() for row in rows):
            return rows
    rng = np.random.default_rng([plan.seed, int(digest(person.subject), 16)])
    modality, rows = Modality.of(plan.modality), []
    visits = POPULATIONS[plan.modality].visits(person, group, plan.visits, plan.spacing, rng)
    try:
        for session, (voxels, affine, truth) in enumerate(visits, 1):
            folder = f"sub-{label}/ses-{session}/{modality.bids_folder}"
            image = f"{folder}/sub-{label}_ses-{session}_{modality.bids_suffix}.nii.gz"
            with replacing(plan.out / image) as partial:
                as_nifti(voxels, affine, "scanner").to_filename(partial)
            truth = {name: each if isinstance(each, str) else round(each, 4) for name, each in truth.items()}
            rows.append({"subject": person.subject, "session": str(session), "image": image} | truth)
    except UnusableScanError as error:
        if record.exists():
            raise RefusalError(
                f"{person.image} was used earlier, and cannot be now: {error}. The tables are as they were. "
                "Bring it back, and run it again."
            ) from error
        return str(error)
    write_json(record, rows)
    return rows
