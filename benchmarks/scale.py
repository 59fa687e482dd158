"""Time and memory of one `lne train` epoch on a large simulated cohort with four visits each.

Usage: python benchmarks/scale.py 2400
       python benchmarks/scale.py 24000 --steps 20
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd
from stand_in import lne, write_cohort

BATCH_SIZE = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=int)
    parser.add_argument("--steps", type=int, help="end the epoch after so many steps, with no validation")
    scans, steps = vars(parser.parse_args()).values()
    options = ["--epochs", 1, "--batch-size", BATCH_SIZE]
    if steps:
        options += ["--set", f"train::trainer::epoch_length={steps}", "--set", "val_interval=2"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_cohort(folder / "data", scans)
        start = time.perf_counter()
        memory = lne("train", folder / "data", folder / "model", "--method", "lne-paper", *options)
        total, epoch = time.perf_counter() - start, pd.read_csv(folder / "model/metrics.csv").iloc[0]
    print(f"{scans} scans: peak {memory:.1f} GB, {total - epoch.seconds:.0f} s outside the epoch")
    print(f"encoding for the clusters {epoch.encode_seconds:.1f} s, k-means {epoch.kmeans_seconds:.1f} s")
    clustering = epoch.encode_seconds + epoch.kmeans_seconds
    if steps:
        print(f"{steps} steps at {steps * BATCH_SIZE / (epoch.seconds - clustering):.1f} pairs a second")
    else:
        print(f"epoch {epoch.seconds:.0f} s at {epoch.pairs_per_second:.1f} pairs a second")
        print(f"clustering is {clustering / epoch.seconds:.1%} of it")


if __name__ == "__main__":
    main()
