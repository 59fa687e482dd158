"""Simulating a cohort: who its subjects are, and what is written for each."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...preprocessing import UnusableScanError, as_nifti, centred_affine
from ..cohort import ROW, SIMULATED, AnyCohort, Cohort, copies, first_few, stored_digest, write_table
from ..errors import RefusalError
from ..runtime import run_all
from ..store import claimed, digest, file_labels, replacing, write_json
from . import adolescents, template_head
from .acquisition import Acquisition
from .ageing import Ageing
from .deformation import flow
from .head import FIELD_SPACING
from .rates import GROUP_PACE, draw_pace, log_changes
from .real_head import real_head

DEFAULT_SUBJECTS = 40
AGES = (40.0, 85.0)
INTERVALS = (1.0, 3.0)
AGE_WHEN_UNKNOWN = 60.0
TRAITS = ("sex", "scanner")
"""Columns of a real head that stay true of its simulated visits."""
# How far a made head's looks stray from its age, and how much older AD makes it at the first visit.
BRAIN_AGE_SPREAD = 4.0
BRAIN_AGE_GAP = {"NC": 0.0, "AD": 5.0}


class Person(NamedTuple):
    """A subject to simulate. Without an `image`, the head is made from the template."""

    subject: str
    age: float
    image: str | None = None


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
    if modality not in ("t1w", "fa") or (modality == "fa" and source is not None):
        raise RefusalError("lne simulates --modality t1w, or fa without --from.")
    is_fa = modality == "fa"
    ages, groups = (adolescents.AGES, adolescents.GROUPS) if is_fa else (AGES, tuple(GROUP_PACE))
    rng, out = np.random.default_rng(seed), Path(out)
    real = None if source is None else Cohort.of(source).scans.drop_duplicates("subject")
    people = _made_people(subjects, ages, rng) if real is None else _real_people(real, source, subjects, rng)
    diagnoses = rng.permutation(np.resize(groups, len(people))).tolist()
    plan = Plan(out.absolute(), visits, seed, spacing or FIELD_SPACING, modality)
    digests = {person.subject: stored_digest(person.image or "") for person in people}
    heads = source and digest([(person.subject, person.age, digests[person.subject]) for person in people])
    settings = {"subjects": len(people), "visits": visits, "seed": seed, "spacing": spacing, "heads": heads}
    settings["modality"] = modality
    labels = file_labels(person.subject for person in people)
    tasks = [(p, labels[p.subject], d, plan) for p, d in zip(people, diagnoses, strict=True)]
    if lost := [
        person.subject
        for person in people
        if person.image is not None
        and not digests[person.subject]
        and _record(out, labels[person.subject]).exists()
    ]:
        raise RefusalError(
            f"{out} has scans made from heads that are now missing or unreadable: {first_few(lost)}. "
            "Nothing was changed. Bring them back, and run it again."
        )
    with claimed(out, SIMULATED, settings):
        results = list(run_all(_simulate_subject, tasks, workers, "Simulating"))
        failed = {p.subject: why for p, why in zip(people, results, strict=True) if isinstance(why, str)}
        table = pd.DataFrame([row for rows in results if not isinstance(rows, str) for row in rows])
        if table.empty:
            raise RefusalError(f"No head of {source} can be used. The first: {results[0]}.")
        write_table(table.drop(columns="image"), out / "truth.csv")
        cohort = table[["subject", "session", "image", "years", "age", "drinking" if is_fa else "diagnosis"]]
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


def _record(out: Path, label: str) -> Path:
    return out / ".records" / f"{label}.json"


def _simulate_subject(person: Person, label: str, group: str, plan: Plan) -> list[dict[str, Any]] | str:
    """Return the truth of each visit, or the reason why the head cannot be used."""
    record = _record(plan.out, label)
    with suppress(FileNotFoundError, ValueError):  # Without a whole record, the subject is made again.
        rows = json.loads(record.read_bytes())
        if all((plan.out / row["image"]).is_file() for row in rows):
            return rows
    rng = np.random.default_rng([plan.seed, int(digest(person.subject), 16)])
    is_fa, rows = plan.modality == "fa", []
    kind, suffix = ("dwi", "FA") if is_fa else ("anat", "T1w")
    visits = (
        adolescents.visits(person.age, group, plan.visits, plan.spacing, rng)
        if is_fa
        else _adult_visits(person, group, plan, rng)
    )
    try:
        for session, (voxels, affine, truth) in enumerate(visits, 1):
            image = f"sub-{label}/ses-{session}/{kind}/sub-{label}_ses-{session}_{suffix}.nii.gz"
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


def _adult_visits(
    person: Person, diagnosis: str, plan: Plan, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, dict[str, Any]]]:
    age = AGE_WHEN_UNKNOWN if np.isnan(person.age) else person.age
    if person.image is None:
        head = template_head.template_head(rng.normal(age + BRAIN_AGE_GAP[diagnosis], BRAIN_AGE_SPREAD), rng)
        shape = tuple(round(size * FIELD_SPACING / plan.spacing) for size in template_head.SHAPE)
        grid = shape, centred_affine(shape, plan.spacing, template_head.CENTRE)
    else:
        head = real_head(person.image)
        grid = head.voxels.shape, head.affine

    ageing, pace, years = Ageing(head, rng), draw_pace(diagnosis, rng), 0.0
    for _ in range(plan.visits):
        velocity = ageing.velocity(log_changes(age, age + years, pace))
        acquisition = Acquisition.draw(rng)
        truth = {"diagnosis": diagnosis, "years": years, "age": person.age + years, "pace": pace}
        yield (
            acquisition.scan(head, flow(-velocity), grid, rng),
            grid[1],
            truth | ageing.volumes(velocity) | acquisition.truth(),
        )
        years = round(years + rng.uniform(*INTERVALS), 2)
