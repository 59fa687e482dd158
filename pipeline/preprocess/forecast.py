"""The two scans from which a subject's conversion is forecast, to be preprocessed without any other."""

from dataclasses import replace

import pandas as pd

from ...preprocessing import Modality
from ..cohort import ALIGNMENT, forecast_pairs
from ..dataset import VolumeSettings
from .folder.records import Record, file_table
from .inputs import Inputs
from .scans import Subject, scans_of
from .work.schedule import Schedule


def process_forecast_pairs(
    inputs: Inputs, records: list[Record], schedule: Schedule, settings: VolumeSettings
) -> list[Record]:
    """Return the records of each subject's forecast pair: its ordinary record, or else a new one."""
    stems = inputs.scans.stem
    groups = {stem: str(outcome.group) for record in records for stem, outcome in record.outcomes.items()}
    scans = inputs.cohort.scans.assign(**{ALIGNMENT: stems.map(groups)})
    usable = scans[file_table(records, stems).image.notna()]
    ordinary, apart = forecast_subjects(usable, stems, inputs.subjects, settings.recipe.modality)
    reused = [record for record in records if not ordinary.isdisjoint(record.outcomes)]
    return reused + schedule.process(apart, replace(settings, forecast=True)) if apart else reused


def forecast_subjects(
    usable: pd.DataFrame, stems: pd.Series, subjects: list[Subject], modality: Modality
) -> tuple[set[str], list[Subject]]:
    """Choose each subject's first pair of `forecast_pairs` among the `usable` rows of the cohort.

    Returns:
        The stems whose ordinary volumes owe nothing to a third scan, and each other pair as a subject.
    """
    pairs, counts = forecast_pairs(usable), usable.subject.value_counts()
    pairs = pairs[~usable.subject.iloc[pairs["first"]].duplicated().to_numpy()]
    subject_of = {scan.stem: subject for subject in subjects for scan in subject.scans}
    ordinary: set[str] = set()
    apart = []
    for positions in pairs[["first", "second"]].to_numpy():
        rows = usable.iloc[positions]
        # Taken from these rows alone, so that a diffusion series borrows no later visit's T1w.
        scans = scans_of(rows, stems, modality)
        subject = subject_of[scans[0].stem]
        if counts[rows.subject.iloc[0]] == 2 and all(scan in subject.scans for scan in scans):
            ordinary.update(scan.stem for scan in scans)
        else:
            apart.append(replace(subject, scans=scans, overruled={scan.stem: "ok" for scan in scans}))
    return ordinary, apart
