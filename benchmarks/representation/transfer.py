"""Take the compared encoders to scans that went through `lne preprocess`: simulated ones, and real rescans.

Usage: python benchmarks/representation/transfer.py DATA WORK RAW PREPROCESSED

DATA holds the real scans, and WORK what `run.py compare` left. RAW is from `lne simulate --from DATA/ixi`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cohorts import simulated, subjects
from run import COMPARED, SEEDS, embedded, encoder_of, voxels
from scores import by_subject, ridge, yearly
from sklearn.metrics import r2_score, roc_auc_score

from lne.pipeline.cohort import read_source
from lne.preprocessing import read_scan, t1w_subject_transform

RESCANS = {"turned over": "heads/position_HF[SP]_T1w.nii.gz", "203 days apart": "ms/patient01/*T1W.nii.gz"}


def through_the_pipeline(truth: pd.DataFrame, z: np.ndarray, test: np.ndarray) -> dict[str, float]:
    columns = (z, truth.years, truth.age, truth.diagnosis == "AD", np.log(truth.ventricles_ml))
    z, years, age, fast, ventricles = (by_subject(truth, each, "visit") for each in columns)
    dz, rate = yearly(z, years), yearly(ventricles[..., None], years)
    pace = dz[test] @ (z[~test, -1] - z[~test, 0]).sum(0)
    return {
        "Age R²": r2_score(age[test, 0], ridge(z[~test], age[~test], z[test, 0])),
        "AUC": roc_auc_score(fast[test].ravel(), ridge(dz[~test], fast[~test], dz[test]).ravel()),
        "Pace r": np.corrcoef(pace.ravel(), rate[test].ravel())[0, 1],
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "work", "raw", "preprocessed"):
        parser.add_argument(name, type=Path)
    data, work, raw, preprocessed = vars(parser.parse_args()).values()
    people, cohort = subjects(data / "ixi"), read_source(preprocessed)[["subject", "session", "image"]]
    aside = people[people.part == "aside"]
    truth = cohort.merge(pd.read_csv(raw / "truth.csv", dtype={"session": str})).assign(role="visit")
    test, images = np.isin(truth.subject.unique(), aside.subject), list(truth.image)

    trials = simulated(aside, "unseen", "trials", work)
    pairs = {
        name: torch.stack(t1w_subject_transform()([*map(read_scan, sorted(data.glob(files)))]))
        for name, files in RESCANS.items()
    }
    print({name: f"RMS {float(torch.sub(*pair).std()):.3f}" for name, pair in pairs.items()})
    rows = [{"method": "Voxels", **through_the_pipeline(truth, voxels(images), test)}]
    for method in COMPARED:
        for seed in SEEDS:
            run = work / "unseen/models" / f"{COMPARED[method].folder}-{seed}"
            bench = np.load(run / "z.npy")[-len(trials) :]
            year = (
                by_subject(trials, bench, "undisturbed year")[:, 0]
                - by_subject(trials, bench, "baseline")[:, 0]
            )
            unit = np.median(np.linalg.norm(year, axis=1))
            real = {
                name: float(torch.sub(*encoder_of(run)(pair)).norm()) / unit for name, pair in pairs.items()
            }
            found = through_the_pipeline(truth, embedded(run, images, "pipeline"), test)
            rows.append({"method": method, **found, **real})
    print(pd.DataFrame(rows).groupby("method", sort=False).agg(["mean", "std"]).round(3).to_string())


if __name__ == "__main__":
    main()
