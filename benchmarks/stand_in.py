"""A simulated preprocessed cohort of any size, quick to make, for timing only."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import ndimage
from torch.nn import functional

from lne.pipeline.dataset import write_on_grid
from lne.preprocessing import load_template
from lne.preprocessing.algorithms.template_grid import onto_grid

VISITS = 4


def write_cohort(folder: Path, scans: int) -> None:
    """Each subject is the template under its own smooth warp, fading with age into an eroded copy."""
    young = onto_grid(*load_template())
    young *= young > 0.01
    ends = torch.from_numpy(np.array([young, ndimage.grey_erosion(young, 3)]))[None]
    identity = functional.affine_grid(torch.eye(3, 4)[None], [1, 1, 64, 64, 64], align_corners=False)

    def write_subject(subject: int) -> list[tuple[str, str, float, float]]:
        rng, rows = np.random.default_rng(subject), []
        coarse = torch.from_numpy(rng.normal(0, 0.02, (1, 3, 8, 8, 8))).float()
        warp = functional.interpolate(coarse, 64, mode="trilinear").movedim(1, -1)
        start, end = functional.grid_sample(ends, identity + warp, align_corners=False)[0].numpy()
        age = rng.uniform(40, 80)
        for years in range(VISITS):
            volume = start + (age + years - 40) / 100 * (end - start)
            name = f"{subject // 100}/{subject}-{years}.nii.gz"
            write_on_grid((volume - volume.mean()) / volume.std(), folder / name, "lne stand-in")
            rows.append((f"s{subject}", name, years, age + years))
        return rows

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        rows = [row for rows in pool.map(write_subject, range(scans // VISITS)) for row in rows]
    pd.DataFrame(rows, columns=["subject", "image", "years", "age"]).to_csv(
        folder / "cohort.csv", index=False
    )


def lne(*arguments: object) -> float:
    """Run an lne command in a process of its own, and return its peak resident memory in GB."""
    code = (
        "import atexit, resource; from lne.pipeline.cli import main;"
        "atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)); main()"
    )
    kilobytes = subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)]).split()[-1]
    return int(kilobytes) / 2**20
