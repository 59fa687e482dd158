"""Synthetic brains by age and group: a mixed model in z's principal components, inverse PCA, the decoder."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from monai.networks.utils import eval_mode
from sklearn.decomposition import PCA
from torch.optim.swa_utils import update_bn

from ....models import Decoder
from ...dataset import read_volume, write_on_grid
from ...stats import mean_by_age
from ...store import file_labels

COMPONENTS = 10
AGES = 5
MIN_SUBJECTS, MAX_SUBJECTS = 5, 1000
CALIBRATION_SCANS = 32
COMPARED_SUBJECTS = 300


class Brains(NamedTuple):
    """For each group, a volume at each of the `ages`, as (A, 64, 64, 64)."""

    ages: np.ndarray
    volumes: dict[str, np.ndarray]

    def differences(self) -> dict[str, np.ndarray]:
        """Return the first group less its youngest brain and each other group less the first."""
        (first, reference), *others = self.volumes.items()
        ageing = {f"{first} less {first} at {self.ages[0]:g}": reference - reference[0]}
        return ageing | {f"{name} less {first}": volumes - reference for name, volumes in others}


def synthetic_brains(z: np.ndarray, scans: pd.DataFrame, decoder: Decoder) -> Brains | None:
    """Return brains over the ages that the groups share, or None if too few subjects have an age.

    Args:
        scans: for each row of `z`, `subject`, `age` and `group`, a categorical in the order to show.
    """
    rng, scans = np.random.default_rng(0), scans.dropna()
    scans = scans[scans.subject.isin(rng.permutation(scans.subject.unique())[:MAX_SUBJECTS])]
    groups = dict(list(scans.groupby("group", observed=False)))
    if min(group.groupby("subject").age.mean().nunique() for group in groups.values()) < MIN_SUBJECTS:
        return None
    ranges = np.array([group.age.quantile([0.1, 0.9]) for group in groups.values()])
    ages = np.linspace(ranges[:, 0].max(), ranges[:, 1].min(), AGES).round(1)
    if not (np.diff(ages) > 0).all():
        return None
    pca = PCA(min(COMPONENTS, scans.subject.nunique() - 1), random_state=0).fit(z[scans.index].astype(float))
    # Running statistics trail the weights and come from shifted scans, so they are taken afresh.
    update_bn([torch.tensor(z[rng.permutation(scans.index)[:CALIBRATION_SCANS]])], decoder)
    volumes = {}
    for name, group in groups.items():
        codes = pca.inverse_transform(mean_by_age(pca.transform(z[group.index]), group, ages))
        with eval_mode(decoder):
            volumes[str(name)] = decoder(torch.tensor(codes, dtype=torch.float32))[:, 0].numpy()
    return Brains(ages, volumes)


def fidelity(brains: Brains, scans: pd.DataFrame) -> float:
    """Return how the first group's decoded ageing correlates with the slope of its real voxels on age.

    Args:
        scans: that group's `subject`, `age` and `image`.
    """
    people = scans.dropna().drop_duplicates("subject")[:COMPARED_SUBJECTS]
    weighted = zip(people.age - people.age.mean(), people.image, strict=True)
    slope = np.ravel(sum(years * read_volume(image).numpy() for years, image in weighted))
    youngest, *_, oldest = next(iter(brains.volumes.values()))
    return float(np.corrcoef(slope, (oldest - youngest).ravel())[0, 1])


def write_brains(brains: Brains, folder: Path) -> list[Path]:
    """Write each volume and each difference as NIfTI, and return the files."""
    (first, *others), labels = brains.volumes, file_labels(brains.volumes)
    names = [*(labels[name] for name in brains.volumes), f"{labels[first]}_less-youngest"]
    names += [f"{labels[name]}_less-{labels[first]}" for name in others]
    series = [*brains.volumes.values(), *brains.differences().values()]
    files = {
        folder / f"{name}_age-{age:g}.nii.gz": volume
        for name, volumes in zip(names, series, strict=True)
        for age, volume in zip(brains.ages, volumes, strict=True)
    }
    for path, volume in files.items():
        write_on_grid(volume, path, "synthetic brain, decoded")
    return list(files)
