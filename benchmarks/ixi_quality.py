"""Score a preprocessed IXI cohort: mask overlap with its segmentations, and age from the voxels.

Usage: python benchmarks/ixi_quality.py PREPROCESSED SEGMENTATIONS
"""

import argparse
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import SimpleITK
from sklearn.linear_model import RidgeCV
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import KFold, cross_val_predict


def dice(mask_path: Path, transform_path: Path, segmentation_path: Path) -> float:
    """Bring the segmentation to our grid with ITK and the stored transform, and compare it with our mask."""
    mask = SimpleITK.ReadImage(mask_path)
    brain = SimpleITK.Cast(SimpleITK.ReadImage(segmentation_path) > 0, SimpleITK.sitkFloat32)
    brain = SimpleITK.Resample(brain, mask, SimpleITK.ReadTransform(str(transform_path)))
    ours, theirs = SimpleITK.GetArrayFromImage(mask) > 0, SimpleITK.GetArrayFromImage(brain) > 0.5
    return 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preprocessed", type=Path)
    parser.add_argument("segmentations", type=Path)
    folder, segmentations = vars(parser.parse_args()).values()
    print("status:", pd.read_csv(folder / "qc.csv").status.value_counts().to_dict())
    cohort = pd.read_csv(folder / "cohort.csv")
    scores = [
        dice(folder / row["mask"], folder / row["transform"], next(segmentations.glob(f"{row.subject}*")))
        for _, row in cohort.iterrows()
    ]
    print(f"Dice: lowest {min(scores):.3f}, median {np.median(scores):.3f}")
    voxels = np.array([nibabel.load(folder / image).get_fdata().ravel() for image in cohort.image])
    folds = KFold(5, shuffle=True, random_state=0)
    ages = cross_val_predict(RidgeCV(np.logspace(-1, 5, 7)), voxels, cohort.age, cv=folds)
    print(
        f"age, 5 folds: R² {r2_score(cohort.age, ages):.3f}, MAE {mean_absolute_error(cohort.age, ages):.1f}"
    )


if __name__ == "__main__":
    main()
