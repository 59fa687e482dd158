"""The real scans that the starter is made and tested on, and which of them are set aside."""

from pathlib import Path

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


def varied(data: Path, work: Path, subjects: pd.Series) -> VolumeSet:
    """Return some of these IXI heads, changed before preprocessing in ways that training does not use."""
    rows, folder = [], work / "varied-raw"
    folder.mkdir(exist_ok=True)
    for subject in subjects.iloc[np.linspace(0, len(subjects) - 1, VARIED_HEADS).astype(int)]:
        image = nibabel.load(data / f"ixi/t1/{subject}_T1.nii.gz")
        voxels, labels = image.get_fdata(), nibabel.load(data / f"ixi/seg/{subject}_seg.nii.gz").get_fdata()
        kinds = {
            "stripped": voxels * ndimage.binary_fill_holes(labels > 0),
            "gamma 0.7": voxels.clip(0) ** 0.7,
            "darker cortex": voxels
            * (1 - 0.15 * ndimage.gaussian_filter(1.0 * (labels >= CORTEX_LABELS), 0.5)),
        }
        for number, (kind, changed) in enumerate(kinds.items()):
            name = f"{subject}-{number}"
            nibabel.save(
                nibabel.Nifti1Image(changed.astype(np.float32), image.affine), folder / f"{name}.nii"
            )
            rows.append({"subject": name, "image": f"{name}.nii", "kind": kind, "head": subject})
    pd.DataFrame(rows).to_csv(folder / "cohort.csv", index=False)
    return _preprocessed(folder, work / "varied")
