"""Which subjects are one person, so that a split can keep them on one side."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from monai.data import Dataset
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...preprocessing import VOLUME_SIZES
from ..cohort import DIGEST_COLUMNS
from ..runtime import logger, tracked
from .same_person import SIGNATURE_SIZE, Match, find_matches, signature
from .volumes import fingerprint, read_volume

HASHES = ["fingerprint", *DIGEST_COLUMNS]
"""The columns of `people_of` by which a model knows a scan."""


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
        logger.info(line)


def people_in(items: list[Any]) -> pd.DataFrame:
    """Return `people_of` some rows of a canonical table, whose `image` are the paths of volumes."""
    return people_of(Dataset(items, lambda item: item | {"image": read_volume(item["image"])}))


def people_of(scans: Dataset) -> pd.DataFrame:
    """Return each scan's subject, `HASHES` and person, and print which subjects are one person.

    Subjects are one person if they share a scan, or if scans of theirs show the same brain.
    """
    prints, signatures = [], torch.zeros(len(scans), SIGNATURE_SIZE)
    for row in tracked(range(len(scans)), len(scans), "Checking scans"):
        volume = scans[row]["image"]
        prints.append(fingerprint(volume))
        # Anatomy has a known place only on the template grid, which is all that the encoder takes.
        if any(volume.shape[-3:] == (size,) * 3 for size in VOLUME_SIZES):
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
