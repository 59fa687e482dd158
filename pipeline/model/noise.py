"""How far a rescan would move each scan's z0, which gives a pace its interval.

It is the product of how touchy the model is, and of how much the subject's own volumes scatter. For FA,
it is how far a session's error in white matter's FA moves z0, which no scatter of voxels shows.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...models import Encoder, encode
from ...preprocessing import (
    FA_RESCAN_ERROR,
    GRID_SHAPE,
    Modality,
    blur,
    fa_as_volume,
    fa_template,
    grid_affine,
    load_template,
    low_pass,
    resample,
    volume_as_fa,
)
from ..cohort import ALIGNMENT
from ..dataset import VolumeSet, keeps_fa_scale, modality_of

PROBE, NOISE_PROBES, CONTRAST_PROBES = 0.02, 12, 3
FLOOR, PER_SCATTER = 2.2, 160.0
"""A scan's error in units of the model's `sensitivity`: what matching leaves of even the cleanest scans, and
what each unit of `scatter` adds. They add in squares, and were fitted to simulated rescans of ten heads."""
WHITE_MATTER_FA = (0.15, 0.3)
"""From the first FA to the second, a voxel goes from holding no white matter to holding nothing else."""


def sensitivity(encoder: Encoder, modality: Modality, shape: torch.Size) -> float:
    """Return how far z0 moves, as a root mean square, when the template gets a little noise or contrast."""
    template = fa_template() if modality.is_fa else load_template()
    brain = resample(*low_pass(*template, 4.0), GRID_SHAPE, grid_affine())
    brain /= brain.std()
    relative, rng = brain / np.median(brain[brain > brain.mean()]), np.random.default_rng(0)
    noise = np.array([blur(rng.normal(size=GRID_SHAPE), grid_affine(), 1.5) for _ in range(NOISE_PROBES)])
    contrast = [np.sin((wave + 1) * np.pi * relative / 1.3) for wave in range(CONTRAST_PROBES)]
    probes = np.array([0 * brain, *(noise / noise.std() * np.minimum(4 * relative, 1)), *contrast])
    images = functional.interpolate(
        torch.tensor(brain + PROBE * probes).float()[:, None], shape, mode="trilinear"
    )
    images = functional.instance_norm(images)
    position = encode(encoder, images.__getitem__, range(len(images)))[:, 0]
    return float((position[1:] - position[0]).square().mean().sqrt())


def scatter(images: Tensor) -> np.ndarray:
    """Return how much each of a subject's aligned volumes (V, 1, N, N, N) departs from them all, in tissue.

    It is a median, so that the few places which truly change do not count.
    """
    if images.shape[2:] != GRID_SHAPE:
        images = functional.adaptive_avg_pool3d(images, GRID_SHAPE)
    mean = images.mean(0).numpy().ravel()
    tissue = np.flatnonzero(mean > (mean.min() + _lower_median(mean[mean > 0])) / 2)
    departures = np.abs(images.flatten(1).numpy().take(tissue, 1) - mean[tissue])
    return _lower_median(departures) * (len(images) / (len(images) - 1)) ** 0.5


def _lower_median(values: np.ndarray) -> np.ndarray:
    """Return torch's median along the last axis, many times as fast."""
    middle = (values.shape[-1] - 1) // 2
    return np.partition(values, middle)[..., middle]


def noise_of(images: Tensor) -> np.ndarray:
    """Return each such volume's standard error in z0, in units of a model's `sensitivity`."""
    return np.hypot(FLOOR, PER_SCATTER * scatter(images))


def fa_noise(encoder: Encoder, volume: Tensor) -> float:
    """Return how far z0 moves when white matter's FA in a volume (1, N, N, N) is off by `FA_RESCAN_ERROR`."""
    fa, (low, high) = volume_as_fa(volume), WHITE_MATTER_FA
    white = ((fa - low) / (high - low)).clamp(0, 1)
    images = torch.stack([volume, fa_as_volume(fa * (1 + FA_RESCAN_ERROR * white))])
    return float(encode(encoder, images.__getitem__, range(2))[:, 0].diff().abs())


def position_noise(encoder: Encoder, volumes: VolumeSet) -> np.ndarray:
    """Return each scan's standard error in z0, or NaN if it was aligned with no other."""
    noise, unit = np.full(len(volumes.scans), np.nan), None
    keys = volumes.scans.reindex(columns=["subject", ALIGNMENT], fill_value="")
    for rows in keys.groupby([*keys]).indices.values():
        if len(rows) > 1 and keeps_fa_scale(volumes.recipe):
            noise[rows] = fa_noise(encoder, volumes.read(rows[:1])[0])
        elif len(rows) > 1:
            images = volumes.read(rows)
            unit = unit or sensitivity(encoder, modality_of(volumes.recipe), images.shape[2:])
            noise[rows] = unit * noise_of(images)
    return noise
