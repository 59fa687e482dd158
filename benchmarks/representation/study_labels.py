"""Give a simulated cohort three groups, two sites and a score, for docs/accuracy.md.

Usage: python benchmarks/representation/study_labels.py RAW DATA OUT

RAW is what `lne simulate` wrote, and DATA is that preprocessed. OUT becomes a copy of DATA with the new
columns, in which the second site's volumes have another contrast.
"""

import shutil
import sys
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd

GAMMA = 1.15


def with_other_contrast(path: Path) -> None:
    image = nibabel.load(path)
    voxels = np.asarray(image.dataobj, np.float32)
    voxels = (voxels - voxels.min()) ** GAMMA
    nibabel.Nifti1Image((voxels - voxels.mean()) / voxels.std(), image.affine, image.header).to_filename(path)


def main(raw: Path, data: Path, out: Path) -> None:
    pace, rng = pd.read_csv(raw / "truth.csv").groupby("subject").pace.first(), np.random.default_rng(0)
    labels = pd.DataFrame(
        {
            "diagnosis": pd.qcut(pace, 3, ["NC", "MCI", "AD"]),
            "site": rng.choice(["north", "south"], len(pace)),
            "score": (100 - 5 * pace + rng.normal(0, 8, len(pace))).round(),
            "true_pace": pace,
        }
    )
    shutil.copytree(data, out)
    scans = pd.read_csv(out / "cohort.csv", dtype=str).drop(columns="diagnosis").join(labels, on="subject")
    scans.to_csv(out / "cohort.csv", index=False)
    for name in scans.image[scans.site == "south"]:
        with_other_contrast(out / name)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
