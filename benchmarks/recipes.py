"""The fast recipe beside the ants recipe: throughput on 1 mm heads, then quality on them and on IXI.

Usage: python benchmarks/recipes.py DATA WORK [--ants-heads N]

DATA is the folder of real scans that the tests use. ANTs needs two minutes of a core for each IXI head, so
those volumes are kept in WORK for the next run, and --ants-heads compares on the first N alone.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import psutil
import SimpleITK
from sklearn.linear_model import RidgeCV
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import KFold, cross_val_predict

from lne.pipeline.preprocess import preprocess
from lne.pipeline.runtime import Workers

HEADS = ("colin27_T1w", "myconnectome_ses006_T1w")
REPEATS = 20


def dice(first: np.ndarray, second: np.ndarray) -> float:
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def images(folder: Path, column: str) -> np.ndarray:
    names = pd.read_csv(folder / "cohort.csv")[column]
    return np.array([nibabel.load(folder / name).get_fdata().ravel() for name in names])


def timed(table: Path, out: Path, recipe: str) -> tuple[float, float]:
    """Return the seconds, and the most gigabytes that any worker held."""
    start, peak = time.perf_counter(), 0
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(preprocess, table, out, recipe=recipe)
        while not wait([run], 0.1).done:
            peak = max([peak, *(child.memory_info().rss for child in psutil.Process().children())])
    assert (run.result().status != "failed").all()
    return time.perf_counter() - start, peak / 1e9


def throughput(data: Path, folder: Path) -> None:
    """Every worker gets each head. The fast recipe runs before and after, to cancel a machine's drift."""
    names = [f"{head}-{copy}.nii.gz" for head in HEADS for copy in range(Workers(None).size)]
    for name in names:
        (folder / name).symlink_to(data.resolve() / f"heads/{name.split('-')[0]}.nii.gz")
    pd.DataFrame({"subject": names, "image": names}).to_csv(folder / "heads.csv", index=False)
    runs = {"cold": "fast", "before": "fast", "ants": "ants", "after": "fast"}
    cold, before, ants, after = (timed(folder / "heads.csv", folder / run, runs[run]) for run in runs)
    fast = (before[0] + after[0]) / 2
    print(f"1 mm heads, seconds each: fast {before[0] / len(names):.1f} and {after[0] / len(names):.1f}")
    print(f"  ants {ants[0] / len(names):.0f}; throughput {ants[0] / fast:.1f}×")
    print(f"  with the workers' start: {ants[0] / cold[0]:.1f}×")
    print(f"  largest worker: fast {max(cold[1], before[1]):.1f} GB, ants {ants[1]:.1f} GB")
    for run in ("after", "ants"):
        print(f"  template_fit, {runs[run]}:", pd.read_csv(folder / run / "qc.csv").template_fit.unique())
    masks = zip(*(images(folder / run, "mask") > 0 for run in ("after", "ants")), strict=True)
    print("  Dice between the recipes' masks:", np.unique([dice(*pair) for pair in masks]).round(3))


def dice_with_labels(folder: Path, row: pd.Series, labels: Path) -> float:
    """Bring a segmentation to our grid with ITK and the stored transform, and compare it with our mask."""
    mask = SimpleITK.ReadImage(folder / row["mask"])
    brain = SimpleITK.Cast(
        SimpleITK.ReadImage(next(labels.glob(f"{row.subject}*"))) > 0, SimpleITK.sitkFloat32
    )
    brain = SimpleITK.Resample(brain, mask, SimpleITK.ReadTransform(str(folder / row["transform"])))
    return dice(SimpleITK.GetArrayFromImage(mask) > 0, SimpleITK.GetArrayFromImage(brain) > 0.5)


def quality(data: Path, work: Path, recipe: str, count: int | None) -> None:
    heads = pd.read_csv(data / "ixi/cohort.csv")[:count]
    heads.assign(image=heads.image.map((data.resolve() / "ixi").joinpath)).to_csv(
        work / "ixi.csv", index=False
    )
    folder = work / recipe
    qc = preprocess(work / "ixi.csv", folder, recipe=recipe)
    cohort = pd.read_csv(folder / "cohort.csv")
    scores = [dice_with_labels(folder, row, data / "ixi/seg") for _, row in cohort.iterrows()]
    print(f"IXI, {recipe}, {len(heads)} heads: {qc.status.value_counts().to_dict()}")
    print(f"  template_fit: lowest {qc.template_fit.min():.3f}, median {qc.template_fit.median():.3f}")
    print(f"  Dice: lowest {min(scores):.3f}, median {np.median(scores):.3f}")
    # Ridge sees only inner products, so this square matrix gives what the voxels would.
    voxels = np.linalg.qr(images(folder, "image").T, mode="r").T
    splits = (KFold(5, shuffle=True, random_state=seed) for seed in range(REPEATS))
    ages = [cross_val_predict(RidgeCV(np.logspace(-1, 5, 7)), voxels, cohort.age, cv=each) for each in splits]
    r2, error = ([score(cohort.age, each) for each in ages] for score in (r2_score, mean_absolute_error))
    print(
        f"  age: R² {np.mean(r2):.3f} ± {np.std(r2):.3f} over splits, mean error {np.mean(error):.1f} years"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--ants-heads", type=int)
    data, work, count = vars(parser.parse_args()).values()
    work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        throughput(data, Path(folder))
    for recipe, heads in dict.fromkeys([("ants", count), ("fast", count), ("fast", None)]):
        quality(data, work, recipe, heads)


if __name__ == "__main__":
    main()
