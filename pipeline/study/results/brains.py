"""Synthetic brains by age and group: a mixed model in z's principal components, inverse PCA, the decoder."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from monai.networks.utils import eval_mode
from sklearn.decomposition import PCA
from statsmodels.regression.mixed_linear_model import MixedLM
from torch.optim.swa_utils import update_bn

from ....models import Decoder
from ...dataset import read_volume, write_on_grid
from ...model import CHECKPOINT, read_tensors
from ...store import file_labels

COMPONENTS = 10
AGES = 5
MIN_SUBJECTS, CURVED_FROM, MAX_SUBJECTS = 5, 50, 1000
CALIBRATION_SCANS = 32
COMPARED_SUBJECTS = 300


class Brains(NamedTuple):
    """For each group, a volume at each of the `ages`, as (A, 64, 64, 64)."""

    ages: np.ndarray
    volumes: dict[str, np.ndarray]

    def differences(self) -> dict[str, np.ndarray]:
        """Return the first group less its youngest brain and, with two groups, the second less the first."""
        (first, ours), *others = self.volumes.items()
        ageing = {f"{first} less {first} at {self.ages[0]:g}": ours - ours[0]}
        return ageing | {f"{name} less {first}": theirs - ours for name, theirs in others}


def group_path(values: np.ndarray, scans: pd.DataFrame, ages: np.ndarray) -> np.ndarray:
    """Return the mean of `values` (N, K) at each of the `ages`, by a model with an intercept per subject.

    Age between subjects and time within one are separate terms. As one, a fast decline over a few years of
    follow-up would be drawn out over the whole range of ages.
    """
    between = scans.groupby("subject").age.transform("mean")
    within, powers = scans.age - between, 2 + (scans.subject.nunique() >= CURVED_FROM)

    def terms(age: np.ndarray | pd.Series) -> np.ndarray:
        return np.vander((age - between.mean()) / between.std(), powers)

    design = np.column_stack([terms(between), *[within] * bool(within.any())])
    # Subjects differ far more than visits do, which statsmodels warns of. The fixed effects do not suffer.
    with warnings.catch_warnings(action="ignore"):
        fits = [
            MixedLM(y / y.std(), design, scans.subject).fit(method="powell").fe_params * y.std()
            for y in values.T
        ]
    return terms(ages) @ np.array(fits)[:, :powers].T


def stored_decoder(run: Path) -> Decoder | None:
    state = read_tensors(run / CHECKPOINT)["network"] if (run / CHECKPOINT).exists() else {}
    own = {name.removeprefix("decoder."): each for name, each in state.items() if name.startswith("decoder.")}
    if not own:
        return None
    decoder = Decoder()
    decoder.load_state_dict(own)
    return decoder


def synthetic_brains(z: np.ndarray, scans: pd.DataFrame, decoder: Decoder) -> Brains | None:
    """Return brains over the ages that the groups share, or None if too few subjects have an age.

    Args:
        scans: for each row of `z`, `subject`, `age` and `group`, a categorical in the order to show.
    """
    rng, scans = np.random.default_rng(0), scans.dropna()
    scans = scans[scans.subject.isin(rng.permutation(scans.subject.unique())[:MAX_SUBJECTS])]
    groups = dict(list(scans.groupby("group", observed=False)))
    if min(own.groupby("subject").age.mean().nunique() for own in groups.values()) < MIN_SUBJECTS:
        return None
    ranges = np.array([own.age.quantile([0.1, 0.9]) for own in groups.values()])
    ages = np.linspace(ranges[:, 0].max(), ranges[:, 1].min(), AGES).round(1)
    if not (np.diff(ages) > 0).all():
        return None
    pca = PCA(min(COMPONENTS, scans.subject.nunique() - 1), random_state=0).fit(z[scans.index].astype(float))
    # Running statistics trail the weights and come from shifted scans, so they are taken afresh.
    update_bn([torch.tensor(z[rng.permutation(scans.index)[:CALIBRATION_SCANS]])], decoder)
    volumes = {}
    for name, own in groups.items():
        codes = pca.inverse_transform(group_path(pca.transform(z[own.index]), own, ages))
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
    files = {
        folder / f"{name}_age-{age:g}.nii.gz": volume
        for name, volumes in zip(
            names, [*brains.volumes.values(), *brains.differences().values()], strict=True
        )
        for age, volume in zip(brains.ages, volumes, strict=True)
    }
    for path, volume in files.items():
        write_on_grid(volume, path, "synthetic brain, decoded")
    return list(files)
