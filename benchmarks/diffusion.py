"""Time `--modality dwi` on the two real series, and our denoising beside dipy's.

Usage: python benchmarks/diffusion.py DATA
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from dipy.denoise.localpca import mppca
from stand_in import lne

from lne.preprocessing import read_dwi
from lne.preprocessing.diffusion.denoise import denoise


def main(data: Path) -> None:
    for name, t1w in (("canon_axial", ""), ("position_HFS", data / "heads/position_HFS_T1w.nii.gz")):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "cohort.csv").write_text(f"subject,dwi,t1w\ns,{data}/dwi/{name}_dwi.nii.gz,{t1w}\n")
            start = time.perf_counter()
            lne("preprocess", folder, Path(folder, "out"), "--modality", "dwi")
            print(f"{name}: {time.perf_counter() - start:.0f} s from a cold start")

    torch.set_num_threads(1)
    series = read_dwi(*(data / f"dwi/canon_axial_dwi.{each}" for each in ("nii.gz", "bval", "bvec")))
    block, start = series.volumes[:, 25:55, 25:55, 10:30].copy(), time.process_time()
    ours, middle = denoise(block, np.ones(block.shape[1:], bool)), time.process_time()
    theirs = np.moveaxis(mppca(np.moveaxis(block, 0, -1)), -1, 0)
    print(f"Denoising is {(time.process_time() - middle) / (middle - start):.0f}× as fast as dipy's.")
    agreement = np.corrcoef((block - ours).flat, (block - theirs).flat)[0, 1]
    print(f"What the two remove correlates at {agreement:.3f}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
