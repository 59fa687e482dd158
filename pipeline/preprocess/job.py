"""Preprocessing a cohort into a BIDS derivative."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ...preprocessing import GRID_SIZE, Grid, Recipe
from ..bundle import check_device
from ..cohort import CONVERSION, YEARS_TO_CONVERSION, AnyCohort, Cohort, Source
from ..dataset import VolumeSettings, read_header
from ..errors import RefusalError
from ..runtime import require_extra, workers_at
from ..store import claimed, claimed_parts
from .custom_template import with_template
from .forecast import process_forecast_pairs
from .inputs import Inputs
from .overrides import OVERRIDES
from .scans import rows_of, stems_of
from .tables import verdict_table, write_change_table, write_cohort_table, write_quality_report
from .work.schedule import Schedule

KIND = "preprocessed volumes"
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
    size: int = GRID_SIZE,
    participants: Collection[str] = (),
    tables: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    device: str | None = None,
) -> pd.DataFrame:
    """Write the volumes of `source`, the tables and `report.html`, and return the rows of `qc.csv`.

    Run again, it does only what is missing or has changed. `timeout` is the minutes that one scan may take.
    `modality` is by default the source's, and `size` is the volumes' edge in voxels.

    Args:
        participants: take only these subjects, named with or without `sub-`.
        tables: False makes only the `participants`' own files, so that many such tasks can share `out` at
            once. A later run with tables finds them done.
        device: such as `cpu` or `cuda:1`. By default each worker's first GPU, if it has one. Diffusion series
            are always done on the CPU.

    Raises:
        RefusalError: also where files that `out` holds cannot be made anew. They and the tables are kept.
    """
    source = _in_modality(source, modality)
    settings = _settings(source, recipe, alignment, skip, size)
    if scheduler is None:
        check_device(device)
    device = "cpu" if settings.recipe.modality.is_series else device
    cohort, out = Cohort.of(source), Path(out)
    if all(read_header(path) for path in cohort.scans.image):
        raise RefusalError(f"{cohort} is already preprocessed. Give it to `lne train` or `lne embed`.")

    stems = stems_of(cohort.scans)[rows_of(cohort, participants)]
    if tables:
        lock = claimed(out, KIND, {}, may_hold=(OVERRIDES,))
    else:
        lock = claimed_parts(out, KIND, sorted({stem.split("_")[0] for stem in stems}), (OVERRIDES,))
    with workers_at(scheduler, out, workers) as pool, lock:
        out = out.absolute()
        inputs = Inputs.examine(cohort, out, stems.index)
        if tables:
            inputs.history.write(out)
        if template is not None:
            settings = with_template(settings, Path(template), out, pool)

        schedule = Schedule(out, pool, 60 * (timeout or TIMEOUT_MINUTES[recipe]), device)
        records = schedule.process(inputs.subjects, settings)
        forecast_records = None
        if {CONVERSION, YEARS_TO_CONVERSION} & {*cohort.scans} and settings.alignment == "subject":
            forecast_records = process_forecast_pairs(inputs, records, schedule, settings)

        if not tables:
            return verdict_table(inputs, records)
        qc = write_quality_report(out, inputs, records, settings)
        write_cohort_table(out, inputs, records, forecast_records)
        write_change_table(out, inputs, records, qc)
    return qc


def _in_modality(cohort: AnyCohort, modality: str | None) -> AnyCohort:
    """Return the cohort as it is, or its source, to be read again as another modality."""
    source = _source_of(cohort)
    return replace(source, modality=modality) if modality and modality != source.modality else cohort


def _source_of(cohort: AnyCohort) -> Source:
    return cohort.source if isinstance(cohort, Cohort) else Source.of(cohort)


def _settings(
    cohort: AnyCohort, tools: str, alignment: str, skip: Iterable[str], size: int
) -> VolumeSettings:
    """Check the options, before any time goes into reading the source."""
    modality = _source_of(cohort).scan_kind
    try:
        grid = Grid.of(spatial_size=size)
        settings = VolumeSettings(Recipe(tools, frozenset(skip), modality=modality, grid=grid), alignment)
    except ValueError as error:
        raise RefusalError(f"{cohort} cannot be preprocessed: {error}.") from error
    if modality.is_series:
        require_extra("dwi", "--modality dwi")
    if tools == "ants":
        require_extra("ants", "--recipe ants")
    return settings
