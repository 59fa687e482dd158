"""Time and memory of one `lne train` epoch on a large simulated cohort with four visits each.

Usage: python benchmarks/scale.py 2400
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd
from stand_in import lne, write_cohort


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=int)
    scans = parser.parse_args().scans
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_cohort(folder / "data", scans)
        start = time.perf_counter()
        memory = lne("train", folder / "data", folder / "model", "--epochs", 1)
        total, epoch = time.perf_counter() - start, pd.read_csv(folder / "model/metrics.csv").iloc[0]
    print(f"{scans} scans: peak {memory:.1f} GB, {total - epoch.seconds:.0f} s outside the epoch")
    print(f"epoch {epoch.seconds:.0f} s at {epoch.pairs_per_second:.1f} pairs a second")
    for part in ("encode", "kmeans"):
        print(f"  {part}: {epoch[f'{part}_seconds']:.1f} s, {epoch[f'{part}_seconds'] / epoch.seconds:.1%}")


if __name__ == "__main__":
    main()
