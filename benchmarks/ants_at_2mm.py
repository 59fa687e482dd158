"""Time preprocessing against ANTs as a competent user would run it: cropped to the head, and at 2 mm.

Usage: python benchmarks/ants_at_2mm.py HEAD...

Both run on one thread, from a raw file to a volume on the grid. Only lne also judges the scan.
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ.update(
    dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"], "1")
)

import ants
import numpy as np
from deepbet import BrainExtraction
from timing import HEADER, in_turn, show

from lne.preprocessing import GRID_SHAPE, grid_affine, load_template, read_scan, t1w_transform
from lne.preprocessing.algorithms.ants_steps import _image
from lne.preprocessing.algorithms.masks import bounding_box, foreground

SPACING = (2.0,) * 3


class AntsAt2mm:
    """The steps of the recipe `ants`. `stripping` lists the seconds that deepbet took of each call."""

    def __init__(self) -> None:
        self.template = ants.resample_image(_image(*load_template()), SPACING, interp_type=0)
        self.grid = _image(np.zeros(GRID_SHAPE), grid_affine())
        self.deepbet, self.stripping = BrainExtraction(no_gpu=True), list[float]()

    def __call__(self, path: str) -> np.ndarray:
        head = ants.image_read(path).reorient_image2("LPI")  # ITK's name for RAS, which deepbet expects.
        box = bounding_box(foreground(head.numpy()))
        head = ants.crop_indices(head, [int(span.start) for span in box], [int(span.stop) for span in box])
        head = ants.resample_image(head, SPACING, interp_type=0)
        head = ants.n4_bias_field_correction(ants.denoise_image(head))
        start = time.perf_counter()
        mask = self.deepbet.postprocess(self.deepbet.run_model(head.numpy(), shape=(192,) * 3) > 0.5)
        self.stripping.append(time.perf_counter() - start)
        brain = head.new_image_like(head.numpy() * mask)
        with tempfile.TemporaryDirectory() as folder:
            fit = ants.registration(self.template, brain, "Affine", outprefix=f"{folder}/fit")
            return ants.apply_transforms(self.grid, brain, fit["fwdtransforms"]).numpy()


def main() -> None:
    peer, transform = AntsAt2mm(), t1w_transform(alignment="scan")
    volumes = {}

    def run(name: str, path: str) -> None:
        volumes[name] = peer(path) if name == "ants" else transform(read_scan(path)).numpy()

    print(HEADER)
    for path in sys.argv[1:]:
        ours, theirs = in_turn([partial(run, name, path) for name in ("lne", "ants")], 1)
        baselines = {
            "ANTs at 2 mm": 1 / theirs,
            "Its steps without deepbet": 1 / (theirs - peer.stripping[-1]),
        }
        show(f"Preprocessing {Path(path).name}", 1 / ours, baselines)
        print(f"The two volumes correlate by {np.corrcoef([v.ravel() for v in volumes.values()])[0, 1]:.3f}.")


if __name__ == "__main__":
    main()
