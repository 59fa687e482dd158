"""Which subjects train and which validate."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from monai.data import Dataset
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..errors import RefusalError
from ..model import TrainedModel, fingerprint
from ..progress import tracked

MIN_SUBJECTS = 2
"""On each side: a pair's neighbours come from other subjects."""


class Split(NamedTuple):
    """The subjects on each side, and the fingerprint of every scan of the dataset, in its order."""

    training: set[str]
    validation: set[str]
    fingerprints: list[str]


def _people(scans: Dataset) -> pd.DataFrame:
    """Return each scan's subject, fingerprint and person. Subjects that share a scan are one person."""
    prints = [
        fingerprint(scans[i]["image"]) for i in tracked(range(len(scans)), len(scans), "Checking scans")
    ]
    table = pd.DataFrame({"subject": [item["subject"] for item in scans.data], "fingerprint": prints})
    # Aligned with different visits, two copies of one raw scan give different volumes.
    raw = [item.get("image_digest") or own for item, own in zip(scans.data, prints, strict=True)]
    subject, scan = pd.factorize(table.subject)[0], pd.factorize(pd.Series(prints + raw))[0] + len(table)
    links = coo_array((np.ones(len(scan)), (np.tile(subject, 2), scan)), shape=(3 * len(table),) * 2)
    return table.assign(person=connected_components(links, directed=False)[1][subject])


def hold_out(scans: Dataset, fraction: float, seed: int) -> Split:
    """Set aside a random `fraction` of subjects, and at least two, for validation."""
    if not 0 < fraction <= 0.5:
        raise ValueError(f"val_fraction must be above 0 and at most 0.5, got {fraction}")
    table = _people(scans)
    everyone, people = set(table.subject), table.groupby("person").subject.unique()
    if len(people) < 2 * MIN_SUBJECTS:
        raise RefusalError(
            f"Training needs {2 * MIN_SUBJECTS} different subjects with two or more scans, half of them "
            f"to validate on. This cohort has {len(people)}"
            + (
                ", counting subjects that share an identical scan as one."
                if len(people) < len(everyone)
                else "."
            )
        )
    order = np.random.default_rng(seed).permutation(len(people))
    count = max(round(fraction * len(people)), MIN_SUBJECTS)
    validation = {subject for person in order[:count] for subject in people.iloc[person]}
    return Split(everyone - validation, validation, list(table.fingerprint))


def unseen_by(scans: Dataset, folder: str | Path) -> Split:
    """Validate on the subjects none of whose scans the model in `folder` was trained on."""
    table = _people(scans)
    trained_on = table.fingerprint.isin(TrainedModel(folder).fingerprints["training"])
    seen = trained_on.groupby(table.person).transform("any")
    if table.person[~seen].nunique() < MIN_SUBJECTS:
        raise RefusalError(f"Evaluation needs {MIN_SUBJECTS} subjects with pairs that training never saw.")
    return Split(set(table.subject[seen]), set(table.subject[~seen]), list(table.fingerprint))
