"""Running a study, or going on with one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..cohort import AnyCohort, column_named, first_few
from ..errors import RefusalError
from ..model import Model
from ..runtime import logger
from ..store import FORMAT_VERSION, MANIFEST, claimed, digest, read_manifest, require_same, write_json
from ..train import voxel_ratio
from .plan.cohort import SCANS_IDENTITY, read_cohort
from .plan.covariates import check_covariates
from .plan.design import Design, final_method, pretrained_name
from .plan.folder import EVERYONE, FOLDS, KIND, MODEL, PRETRAINED
from .plan.scanner_names import with_neutral_names
from .plan.settings import DEFAULT_METHODS, Settings, chosen_methods
from .plan.sites import check_sites
from .plan.split_file import read_split, write_split
from .plan.splits import FOLDS as DEFAULT_FOLDS
from .plan.splits import (
    VALIDATION,
    check_split,
    draw_split,
    extended_split,
    sides_of,
    units_of,
    with_validation,
)
from .plan.targets import Target, parse_targets
from .plan.tasks import Task, distinct_tasks, task_of
from .plan.wave import Wave, list_scans
from .results.report import write_report
from .run.duration import announce_duration
from .run.final import FinalModel
from .run.jobs import jobs_of
from .run.schedule import pool_for, run_jobs

SPLIT_DIGEST = "the digest of the split"
TARGETS = f"{FOLDS}/targets.json"


def study(
    data: AnyCohort,
    out: str | Path,
    targets: Sequence[str] = (),
    *,
    visit_targets: Sequence[str] = (),
    reference: str | None = None,
    covariates: Sequence[str] = (),
    harmonise: str | None = None,
    methods: Sequence[str] | None = None,
    pretrained: str | Path | None = None,
    folds: int | None = None,
    group: str | None = None,
    splits: str | Path | None = None,
    finetune: bool = True,
    finetune_epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> dict[str, str]:
    """Cross-validate methods and controls, and write the results, the report and the final model to `out`.

    The arguments are the options of `lne study` that have their names. Finished work in `out` is reused,
    also when `data` has gained a wave of visits.

    Args:
        data: a preprocessed cohort.
        targets: such as `["age", "diagnosis=NC,AD"]`.
        methods: their names, or `["all"]`. By default `lne` and `scratch`.
        settings: ids of `configs/train.json` and their values, such as `{"epochs": 10}`.

    Returns:
        The jobs that failed, each with the cause. The report holds the others.
    """
    if folds is not None and splits is not None:
        raise RefusalError("--splits says what the folds are. Leave out --folds.")
    out, folds = Path(out).absolute(), folds or DEFAULT_FOLDS
    manifest = read_manifest(out, KIND) if (out / FOLDS).exists() else None
    if manifest and manifest["settings"].get("anatomy_steps") == 0:
        # A study that began without that stage goes on without it.
        settings = {"anatomy_steps": 0, **(settings or {})}
    budget = Settings(settings or {}, finetune_epochs, here=scheduler is None)
    wanted = parse_targets(targets, visit_targets, reference)
    if methods is None:
        methods = [] if pretrained else DEFAULT_METHODS
    names = chosen_methods(methods)
    budget.check(names)
    model = None if pretrained is None else Model.load(pretrained)
    cohort = read_cohort(data, budget["min_interval_days"], budget["across_scanners"], covariates, harmonise)
    check_covariates(cohort)
    tasks = distinct_tasks([task_of(target, cohort) for target in wanted])
    group = group and column_named(cohort.scans, group)
    units, drawing = units_of(cohort, group), (budget["val_fraction"], budget["seed"])

    from_file = None if splits is None else read_split(Path(splits), units.index)
    identity = cohort.identity() | budget.identity() | {"group": group}
    identity["folds"] = folds if from_file is None else f"those of a file ({digest(from_file.tolist())[:12]})"
    wave = manifest and Wave.of(out, manifest["settings"], cohort)
    if manifest and wave:
        split = _split_of_wave(wave, manifest["settings"], identity, from_file)
        split = extended_split(split, cohort, tasks, units, budget["seed"])
        wave.require_unseen(split)
    elif manifest:
        require_same(out, manifest["settings"] | {SPLIT_DIGEST: None}, identity)
        split = read_split(out / "splits.csv", units.index)
    elif from_file is None:
        split = draw_split(cohort, tasks, units, folds, *drawing)
    else:
        split = with_validation(from_file, cohort, tasks, units, *drawing)
    check_split(split, cohort, units)
    check_sites(cohort, tasks, split)
    identity[SPLIT_DIGEST] = _digest_of(split)
    origin = (
        "drawn at random, stratified by the first targets studied" if splits is None else "given in a file"
    )
    if group:
        origin += f", with each {group} kept together"
    design = Design(out, cohort, split, budget, origin, final_method(out, names, model))
    if model is not None:
        design.require_unseen(model)
    jobs = jobs_of(design, tasks, names, model, finetune)

    pool, machine = pool_for(
        budget, len(cohort.scans), out, workers, scheduler, voxel_ratio(cohort.scans.image[0])
    )
    with pool, claimed(out, KIND, manifest["settings"] if manifest and wave else identity, results=(FOLDS,)):
        logger.info(design.plan(tasks, names if model is None else [*names, "pretrained"], finetune))
        write_split(split, out / "splits.csv")
        list_scans(out, cohort)
        if wave:
            logger.info("These scans add a wave of visits. Subjects keep their folds, and encoders are kept.")
            wave.set_aside()
            # Last, so that a command which is killed before it finds the wave again.
            write_json(out / MANIFEST, {"kind": KIND, "format": FORMAT_VERSION, "settings": identity})
        design.write_fold_tables()
        if model is not None:
            design.keep_unit_of(model)
        elif (
            design.lead and design.lead.startswith(PRETRAINED) and design.year(EVERYONE, design.lead) is None
        ):
            # Format 1 kept the unit only in the final model.
            design.keep_unit_of(Model.load(out / MODEL))
        tasks, age = _with_earlier_targets(tasks, design)
        design = replace(design, age=age)
        # The jobs must have stopped, however this ends, before the folder's lock is released.
        with pool:
            announce_duration(jobs, pool, machine, budget)
            failures = run_jobs(jobs, pool, machine)
        final = _write_final_model(design, model, tasks, units)
        write_report(design, tasks, final.scores if final else [])
    return failures


def _digest_of(split: pd.Series) -> str:
    return digest(split.tolist())[:12]


def _split_of_wave(
    wave: Wave, stored: dict[str, Any], identity: dict[str, Any], from_file: pd.Series | None
) -> pd.Series:
    """Return the folds that are fixed: the earlier subjects', and a file's. Other settings are refused."""
    split = read_split(wave.out / "splits.csv", wave.subjects)
    may_change = SCANS_IDENTITY if from_file is None else (*SCANS_IDENTITY, "folds")
    kept = {name: stored.get(name) for name in may_change}
    require_same(wave.out, stored, identity | kept | {SPLIT_DIGEST: _digest_of(split)})
    if from_file is None:
        return split
    # Those who validate may have been drawn from a fold of the file.
    if len(moved := split.index[(split != from_file[split.index]) & (split != VALIDATION)]):
        raise RefusalError(
            f"--splits moves {first_few(moved)} to another fold than in {wave.out}. Keep theirs."
        )
    return split.combine_first(from_file)


def _write_final_model(
    design: Design, pretrained: Model | None, tasks: list[Task], units: pd.Series
) -> FinalModel | None:
    """Write and return the final model, or None if there is no lead method or it lacks z in a fold."""
    if (method := design.lead) is None:
        return None
    places = [design.place(fold, method) for fold in (*design.folds, EVERYONE)]
    if not all(place.forecast_embeddings(design.cohort.forecast_digest).exists() for place in places):
        return None
    if pretrained is not None and method == pretrained_name(pretrained):
        model = pretrained
    else:
        model = Model.load(design.out / MODEL) if method.startswith(PRETRAINED) else places[-1].model()
    # The model is meant to be shared, and a scanner's name may hold its serial number.
    tasks = [with_neutral_names(task, design.cohort) for task in tasks]
    design = replace(design, age=design.age and with_neutral_names(design.age, design.cohort))
    final = FinalModel(design, method, model, tasks, units)
    final.write()
    return final


def _with_earlier_targets(tasks: list[Task], design: Design) -> tuple[list[Task], Task | None]:
    """Add the targets that this folder was asked for before, so that their results stay in the report.

    Returns:
        All tasks, and of those for age the one that was asked for last.
    """
    path = design.out / TARGETS
    earlier = [Target(*fields) for fields in json.loads(path.read_bytes())] if path.exists() else []
    kept = []
    for target in earlier:
        try:
            task = task_of(target, design.cohort)
            for fold in design.folds:
                sides_of(task, design.split, fold)
            kept.append(task)
        except RefusalError as error:
            logger.info(f"The earlier target {target} is left out of the report. {error}")
    age = next((task for task in [*tasks, *reversed(kept)] if task.is_age), None)
    targets = [*earlier, *(task.target for task in tasks if task.target not in earlier)]
    if age is not None and [each for each in targets if each.column == "age"][-1] != age.target:
        targets.sort(key=lambda each: each == age.target)
    write_json(path, targets)
    return distinct_tasks([*kept, *tasks]), age
