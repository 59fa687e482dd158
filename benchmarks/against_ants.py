"""Why denoising and registration are our own: time and result beside ANTs' defaults, on one thread.

Usage: python benchmarks/against_ants.py HEAD.nii.gz ...    (needs the extra `bench`)
"""

import os

os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ants
import numpy as np

from lne.preprocessing import CorrectBias, Denoise, RegisterAffine, StripSkull, read_scan
from lne.preprocessing.nifti import as_nifti
from lne.preprocessing.sampling import grid_points, sample
from lne.preprocessing.scan import like
from lne.preprocessing.template import load_template


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - start


def compare(path: Path, folder: Path) -> None:
    def for_ants(voxels: np.ndarray, affine: np.ndarray) -> Any:
        as_nifti(voxels, affine, "scanner").to_filename(folder / "image.nii")
        return ants.image_read(str(folder / "image.nii"))

    image, template = read_scan(path), load_template()
    affine, clean = image.affine.numpy(), image.numpy()[0]
    brain = CorrectBias()(StripSkull()(image))
    inside = brain.numpy()[0] > 0

    sigma = 0.05 * np.median(clean[inside])
    noisy = (clean + np.random.default_rng(0).normal(0, sigma, clean.shape)).astype(np.float32)
    ours, our_time = timed(Denoise(), like(image, noisy))
    theirs, their_time = timed(ants.denoise_image, for_ants(noisy, affine))
    errors = [(each - clean)[inside].std() / sigma for each in (ours.numpy()[0], theirs.numpy())]
    print(f"{path.name} denoise: {our_time:.1f} s, ANTs {their_time:.1f} s ({their_time / our_time:.0f}×);")
    print(f"  error against the scan, over the noise added to it: {errors[0]:.2f}, ANTs {errors[1]:.2f}")

    ours, our_time = timed(RegisterAffine(), brain)
    images = for_ants(*template), for_ants(brain.numpy()[0], affine)
    theirs, their_time = timed(ants.registration, *images, "Affine", outprefix=str(folder / "fit"))
    moved = sample(ours.numpy()[0], ours.affine.numpy(), grid_points(template.voxels.shape, template.affine))
    region = template.voxels > 0
    fits = [
        np.corrcoef(v[region], template.voxels[region])[0, 1] for v in (moved, theirs["warpedmovout"].numpy())
    ]
    print(f"{path.name} affine: {our_time:.1f} s, ANTs {their_time:.1f} s ({their_time / our_time:.0f}×);")
    print(f"  correlation with the template's brain: {fits[0]:.2f}, ANTs {fits[1]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("heads", type=Path, nargs="+")
    with tempfile.TemporaryDirectory() as folder:
        for path in parser.parse_args().heads:
            compare(path, Path(folder))


if __name__ == "__main__":
    main()
