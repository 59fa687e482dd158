"""Why N4 is our own: its time and field beside ITK's, with the same samples and settings, on one thread.

Usage: python benchmarks/bias.py HEAD.nii.gz
"""

import argparse

import numpy as np
import SimpleITK
from threadpoolctl import threadpool_limits
from timing import in_turn

from lne.preprocessing import StripSkull, read_scan
from lne.preprocessing.algorithms.masks import bounding_box, foreground
from lne.preprocessing.algorithms.n4 import log_bias_field


def by_itk(voxels: np.ndarray, inside: np.ndarray, levels: int, iterations: int) -> np.ndarray:
    image, n4 = SimpleITK.GetImageFromArray(voxels), SimpleITK.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations([iterations] * levels)
    n4.SetNumberOfThreads(1)
    n4.SetNumberOfWorkUnits(1)
    n4.Execute(image, SimpleITK.GetImageFromArray(inside.astype(np.uint8)))
    return SimpleITK.GetArrayFromImage(n4.GetLogBiasFieldAsImage(image))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("head")
    brain = StripSkull()(read_scan(parser.parse_args().head))
    voxels = brain.numpy()[0]
    voxels = voxels[bounding_box(voxels > 0)][
        tuple(slice(0, None, round(5 / mm)) for mm in brain.pixdim.tolist())
    ]
    given = voxels, foreground(voxels), 3, 30
    with threadpool_limits(1):
        ours, theirs = in_turn([lambda: log_bias_field(*given), lambda: by_itk(*given)], 3)
    expected = by_itk(*given)[given[1]]
    error = log_bias_field(*given)[given[1]] - expected
    print(f"{ours:.2f} s, ITK {theirs:.2f} s: {theirs / ours:.0f}×")
    print(f"the log fields differ by at most {np.abs(error).max():.1e}, of a range of {np.ptp(expected):.2f}")


if __name__ == "__main__":
    main()
