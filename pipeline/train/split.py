"""Which subjects train and which validate."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from monai.data import Dataset
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...preprocessing import GRID_SHAPE
from ..cohort import DIGEST_COLUMNS, first_few
from ..dataset import SIGNATURE_SIZE, Match, find_matches, signature
from ..errors import RefusalError
from ..model import TrainedModel, fingerprint
from ..runtime import console, tracked

HASHES = ["fingerprint", *DIGEST_COLUMNS]
"""The columns of `people_of` by which a model knows a scan."""
MIN_SUBJECTS = 2
"""On each side: a pair's neighbours come from other subjects."""


class Split(NamedTuple):
    """The subjects on each side, and the fingerprint of every scan of the dataset, in its order."""

    training: set[str]
    validation: set[str]
    fingerprints: list[str]


def linked(subjects: pd.Series, *marks: pd.Series) -> np.ndarray:
    """Number the rows so that subjects who share a value in one of the `marks` are one. Empty links none."""
    own = pd.factorize(subjects)[0]
    codes = [own, *(pd.factorize(mark.where(mark != ""))[0] for mark in marks)]
    ends = [(own[code >= 0], code[code >= 0] + place * len(own)) for place, code in enumerate(codes)]
    starts, stops = map(np.concatenate, zip(*ends, strict=True))
    links = coo_array((np.ones(len(starts)), (starts, stops)), shape=(len(codes) * len(own),) * 2)
    return connected_components(links, directed=False)[1][own]


def _same_heads(table: pd.DataFrame, signatures: torch.Tensor, scans: Dataset) -> list[Match]:
    """Return `find_matches` as rows of `table`. It sees them in the order of their voxels' hashes."""
    rank = pd.Series(pd.factorize(table.fingerprint, sort=True)[0])
    person = rank.groupby(table.person).transform("min").to_numpy()
    rows = np.lexsort((rank, person))
    matches = find_matches(signatures[rows], person[rows], lambda scan: scans[int(rows[scan])]["image"])
    return [Match(int(rows[first]), int(rows[second]), score) for first, second, score in matches]


def _report_joined(table: pd.DataFrame, matches: list[Match]) -> None:
    """Print which subjects count as one person, and why. `table.person` links only those sharing a scan."""
    subjects = table[["person", "subject"]].drop_duplicates()
    sharing = subjects[subjects.person.duplicated(keep=False)].groupby("person").subject
    reasons = [(own, "they share a scan") for _, own in sharing]
    reasons += [
        (table.subject[[first, second]], f"their scans show the same brain (anatomy score {score:.2f})")
        for first, second, score in matches
    ]
    for line in sorted(
        f"{' and '.join(sorted(map(str, own)))} count as one person: {why}." for own, why in reasons
    ):
        console.print(line)


def people_of(scans: Dataset) -> pd.DataFrame:
    """Return each scan's subject, `HASHES` and person, and print which subjects are one person.

    Subjects are one person if they share a scan, or if scans of theirs show the same brain.
    """
    prints, signatures = [], torch.zeros(len(scans), SIGNATURE_SIZE)
    for row in tracked(range(len(scans)), len(scans), "Checking scans"):
        volume = scans[row]["image"]
        prints.append(fingerprint(volume))
        # Anatomy has a known place only on the template grid, which is all that the encoder takes.
        if volume.shape[-3:] == GRID_SHAPE:
            signatures[row] = signature(volume)
    table = pd.DataFrame({"subject": [item["subject"] for item in scans.data], "fingerprint": prints})
    # Aligned with different visits, two copies of one raw scan give different volumes.
    for name in DIGEST_COLUMNS:
        table[name] = [item.get(name) or "" for item in scans.data]
    table["person"] = person = linked(table.subject, *(table[name] for name in HASHES))
    matches = _same_heads(table, signatures, scans)
    _report_joined(table, matches)
    ends = person[[match.first for match in matches]], person[[match.second for match in matches]]
    links = coo_array((np.ones(len(matches)), ends), shape=(len(table),) * 2)
    return table.assign(person=connected_components(links, directed=False)[1][person])


def trained_on(people: pd.DataFrame, model: TrainedModel) -> pd.Series:
    """Tell, for each row of `people_of`, whether the model was trained on any scan of that person."""
    seen = people[HASHES].isin(model.fingerprints["training"]).any(axis=1)
    return seen.groupby(people.person).transform("any")


def _as_marked(table: pd.DataFrame, held_out: pd.Series) -> Split:
    if (both := held_out.groupby(table.person).transform("nunique") > 1).any():
        raise RefusalError(
            f"val_column parts subjects that are one person: {first_few(table.subject[both].unique())}. "
            "Put them on one side."
        )
    if min(table.person[held_out].nunique(), table.person[~held_out].nunique()) < MIN_SUBJECTS:
        raise RefusalError(
            f"val_column must have 1, yes or true for at least {MIN_SUBJECTS} subjects with a pair of "
            "visits, and leave as many to train on."
        )
    return Split(set(table.subject[~held_out]), set(table.subject[held_out]), list(table.fingerprint))


def hold_out(scans: Dataset, fraction: float, seed: int) -> Split:
    """Set aside a random `fraction` of subjects, at least two, or those whose items are `held_out`."""
    if not 0 < fraction <= 0.5:
        raise ValueError(f"val_fraction must be above 0 and at most 0.5, got {fraction}")
    table = people_of(scans)
    if "held_out" in scans.data[0]:
        return _as_marked(table, pd.Series([item["held_out"] for item in scans.data]))
    everyone, people = set(table.subject), table.groupby("person").subject.unique()
    if len(people) < 2 * MIN_SUBJECTS:
        raise RefusalError(
            f"Training needs {2 * MIN_SUBJECTS} different subjects with two or more scans, half of them "
            f"to validate on. This cohort has {len(people)}"
            + (
                ", counting subjects that share a scan or show the same brain as one."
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
    table = people_of(scans)
    seen = trained_on(table, TrainedModel(folder))
    if table.person[~seen].nunique() < MIN_SUBJECTS:
        raise RefusalError(f"Evaluation needs {MIN_SUBJECTS} subjects with pairs that training never saw.")
    return Split(set(table.subject[seen]), set(table.subject[~seen]), list(table.fingerprint))
