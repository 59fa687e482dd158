"""Why we drive deepbet's networks ourselves: the CPU time and mask beside its own driver's, on one thread.

Usage: python benchmarks/brain_extraction.py HEAD.nii.gz
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
from deepbet import BrainExtraction
from monai.transforms import Orientation

from lne.preprocessing import StripSkull, read_scan


def timed(find_mask: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    """Return the mask, and the CPU seconds of the fastest of five calls."""
    seconds = []
    for _ in range(5):
        start = time.process_time()
        mask = find_mask()
        seconds.append(time.process_time() - start)
    return mask, min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("head")
    torch.set_num_threads(1)
    head = Orientation("RAS", labels=None)(read_scan(parser.parse_args().head))
    deepbet, stripper = BrainExtraction(no_gpu=True), StripSkull()
    voxels, cube = np.ascontiguousarray(head.numpy()[0]), (stripper.size,) * 3
    mask, seconds = timed(lambda: stripper.mask(head))
    expected, deepbet_seconds = timed(
        lambda: deepbet.postprocess(deepbet.run_model(voxels, shape=cube) > 0.5)
    )
    print(f"{seconds:.2f} s, deepbet's driver {deepbet_seconds:.2f} s: {deepbet_seconds / seconds:.2f}×")
    print(f"the masks differ in {(mask != expected).sum()} of {expected.sum()} voxels")


if __name__ == "__main__":
    main()
