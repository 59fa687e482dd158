"""The real scans that the starter is made and tested on, and which of them are set aside."""

from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
import pandas as pd
from scipy import ndimage

from lne.pipeline.cohort import read_source, write_table
from lne.pipeline.dataset import VolumeSet
from lne.pipeline.preprocess import preprocess

VARIED_HEADS = 14
CORTEX_LABELS = 100
"""DLMUSE's labels from this one up are cortex."""
DEEP_GREY = [23, 30, 31, 32, 36, 37, 47, 48, 55, 56, 57, 58, 59, 60, 75, 76]
CEREBELLAR_CORTEX = [38, 39, 71, 72, 73]
Change = Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]
"""From a head's voxels and labels to its changed voxels, by their kind."""


def _preprocessed(source: Path, out: Path) -> VolumeSet:
    if not (out / "cohort.csv").exists():
        preprocess(source, out)
    return VolumeSet.of(out)


def home(data: Path, work: Path) -> tuple[VolumeSet, pd.Series]:
    """Return the IXI heads, and which are set aside: every third by age, as on the bench."""
    volumes = _preprocessed(data / "ixi", work / "real")
    rank = pd.Series(range(len(volumes.scans)), volumes.scans.sort_values(["age", "subject"]).index)
    return volumes, rank.sort_index() % 3 == 1


def other_sites(data: Path, work: Path, part: str) -> VolumeSet:
    """Return the `tuning` or the `test` part: two and three of each five people of a site, by age."""
    people = read_source(data / "sites").sort_values(["site", "age", "subject"])
    is_tuning = (people.groupby("site").cumcount() % 5).isin([1, 3])
    write_table(people[is_tuning == (part == "tuning")], work / f"{part}.csv")
    return _preprocessed(work / f"{part}.csv", work / part)


def _changed(data: Path, out: Path, subjects: Iterable[str], change: Change) -> VolumeSet:
    """Return IXI heads that were changed before preprocessing. Each has its `head` and its `kind`."""
    if (out / "cohort.csv").exists():
        return VolumeSet.of(out)
    with TemporaryDirectory() as name:
        rows, folder = [], Path(name)
        for head in subjects:
            image = nibabel.load(data / f"ixi/t1/{head}_T1.nii.gz")
            labels = nibabel.load(data / f"ixi/seg/{head}_seg.nii.gz").get_fdata()
            for number, (kind, voxels) in enumerate(change(image.get_fdata(), labels).items()):
                copy = f"{head}-{number}"
                nibabel.Nifti1Image(voxels.astype(np.float32), image.affine).to_filename(
                    folder / f"{copy}.nii.gz"
                )
                rows.append({"subject": copy, "image": f"{copy}.nii.gz", "kind": kind, "head": head})
        write_table(pd.DataFrame(rows), folder / "cohort.csv")
        return _preprocessed(folder, out)


def copies(data: Path, work: Path, subjects: pd.Series) -> VolumeSet:
    """Return each head stripped, under another contrast, and with darker or brighter grey matter.

    These also move the denoising and the bias correction, which changes to a volume leave out.
    """
    rng = np.random.default_rng(0)

    def change(voxels: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        brain = ndimage.gaussian_filter(1.0 * ndimage.binary_fill_holes(labels > 0), rng.uniform(0.5, 1.5))
        csf, grey, white = knots = np.percentile(voxels[labels > 0], [2, 40, 90])
        levels = np.array([rng.uniform(0.4, 1.4) * csf, rng.uniform(0.8, 1.08) * grey, white])
        gain, of_all_grey = np.ones(voxels.shape), rng.uniform(-0.2, 0.15)
        for region in (
            labels >= CORTEX_LABELS,
            np.isin(labels, DEEP_GREY),
            np.isin(labels, CEREBELLAR_CORTEX),
        ):
            gain[region] += of_all_grey + rng.uniform(-0.05, 0.05)
        return {
            "stripped": voxels * (brain > rng.uniform(0.3, 0.55)),
            "contrast": np.interp(voxels, [0, *knots, 10 * white], [0, *levels, 10 * white]),
            "grey matter": voxels * ndimage.gaussian_filter(gain, rng.uniform(0.3, 0.8)),
        }

    return _changed(data, work / "copies", subjects, change)


def varied(data: Path, work: Path, subjects: pd.Series) -> VolumeSet:
    """Return some of these heads with a tighter mask than the `copies` have, and in two other contrasts."""

    def change(voxels: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        cortex = ndimage.gaussian_filter(1.0 * (labels >= CORTEX_LABELS), 0.5)
        return {
            "stripped": voxels * ndimage.binary_fill_holes(labels > 0),
            "gamma 0.7": voxels.clip(0) ** 0.7,
            "darker cortex": voxels * (1 - 0.15 * cortex),
        }

    chosen = subjects.iloc[np.linspace(0, len(subjects) - 1, VARIED_HEADS).astype(int)]
    return _changed(data, work / "varied", chosen, change)
