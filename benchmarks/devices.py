"""Time `lne preprocess` on the GPU against the CPU, on simulated heads with two visits each.

Usage: python benchmarks/devices.py [--spacing MM] [--workers N]

Without a GPU both sides are the CPU. The workers' start is not counted.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from timing import DEVICE, HEADER, seconds_of, show

from lne.pipeline.dataset import VolumeSet
from lne.pipeline.preprocess import preprocess
from lne.pipeline.runtime import Workers
from lne.pipeline.simulate import simulate

VISITS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spacing", type=float, default=1.0)
    parser.add_argument("--workers", type=int, default=min(Workers(None).size, 8))
    spacing, workers = vars(parser.parse_args()).values()
    print(HEADER)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulate(folder / "raw", subjects=workers, visits=VISITS, spacing=spacing, workers=workers)

        def rate(out: str, device: str, count: int) -> float:
            """Preprocess as many subjects as there are workers."""
            subjects = pd.read_csv(folder / "raw/cohort.csv").subject.unique()[:count].tolist()
            run = partial(preprocess, participants=subjects, workers=count, device=device)
            return count * VISITS / seconds_of(lambda: run(folder / "raw", folder / out))

        rate("warming up", DEVICE, workers)
        for count in sorted({workers, 1}, reverse=True):
            work = f"Preprocessing on {DEVICE} with `--workers {count}`, scans of {spacing:g} mm"
            ours, cpu = rate(f"ours {count}", DEVICE, count), rate(f"cpu {count}", "cpu", count)
            show(work, ours, {"`--device cpu`": cpu})
        outs = [folder / f"{side} {workers}" for side in ("ours", "cpu")]
        images = [VolumeSet.of(out).read(range(workers * VISITS)) for out in outs]
        changes = [pd.read_csv(out / "change.csv").brain_change for out in outs]
    print(
        f"Note: from the CPU's, a z-scored volume of a {spacing:g} mm head differs by at most "
        f"{(images[0] - images[1]).flatten(1).std(1).max():.1e} as a root mean square, "
        f"and brain_change by {(changes[0] - changes[1]).abs().max():.1e} % a year"
    )


if __name__ == "__main__":
    main()
