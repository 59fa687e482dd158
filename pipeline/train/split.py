"""Which subjects train and which validate."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from monai.data import Dataset

from ..cohort import first_few
from ..dataset import people_of
from ..errors import RefusalError
from ..model import Model

MIN_SUBJECTS = 2
"""On each side: a pair's neighbours come from other subjects."""


class Split(NamedTuple):
    """The subjects on each side, and the fingerprint of every scan of the dataset, in its order."""

    training: set[str]
    validation: set[str]
    fingerprints: list[str]


def _split(table: pd.DataFrame, held_out: pd.Series) -> Split:
    return Split(set(table.subject[~held_out]), set(table.subject[held_out]), list(table.fingerprint))


def _check_marked(table: pd.DataFrame, held_out: pd.Series) -> None:
    """Refuse a user's split that parts one person, or leaves a side too small."""
    both = held_out.groupby(table.person).transform("nunique") > 1
    if both.any():
        raise RefusalError(
            f"val_column parts subjects that are one person: {first_few(table.subject[both].unique())}. "
            "Put them on one side."
        )
    if min(table.person[held_out].nunique(), table.person[~held_out].nunique()) < MIN_SUBJECTS:
        raise RefusalError(
            f"val_column must have 1, yes or true for at least {MIN_SUBJECTS} subjects with a pair of "
            "visits, and leave as many to train on."
        )


def hold_out(scans: Dataset, fraction: float, seed: int) -> Split:
    """Set aside a random `fraction` of subjects, at least two, or those whose items are `held_out`."""
    if not 0 < fraction <= 0.5:
        raise ValueError(f"val_fraction must be above 0 and at most 0.5, got {fraction}")
    table = people_of(scans)
    if "held_out" in scans.data[0]:
        held_out = pd.Series([item["held_out"] for item in scans.data])
        _check_marked(table, held_out)
        return _split(table, held_out)
    people = np.unique(table.person)
    if len(people) < 2 * MIN_SUBJECTS:
        note = ""
        if len(people) < table.subject.nunique():
            note = ", counting subjects that share a scan or show the same brain as one"
        raise RefusalError(
            f"Training needs {2 * MIN_SUBJECTS} different subjects with two or more scans, half of them "
            f"to validate on. This cohort has {len(people)}{note}."
        )
    order = np.random.default_rng(seed).permutation(len(people))
    count = max(round(fraction * len(people)), MIN_SUBJECTS)
    return _split(table, table.person.isin(people[order[:count]]))


def unseen_by(scans: Dataset, folder: str | Path) -> Split:
    """Validate on the subjects none of whose scans the model in `folder` was trained on."""
    table = people_of(scans)
    seen = Model.load(folder).was_trained_on(table)
    if table.person[~seen].nunique() < MIN_SUBJECTS:
        raise RefusalError(f"Evaluation needs {MIN_SUBJECTS} subjects with pairs that training never saw.")
    return _split(table, ~seen)
