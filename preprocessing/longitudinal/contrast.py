"""How visits differ in the signals of grey matter and CSF, beside that of white matter.

A voxel's signal is a mixture of its tissues'. No curve of brightness can undo a change in one of them: where
a ventricle meets white matter, a voxel is as bright as grey matter and holds none.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..algorithms.device import cached_on_cpu
from ..algorithms.masks import highest_around
from ..algorithms.sampling import blur, blur_and_thin, resample
from ..template import load_template
from .regression import robust_fit
from .space import AFFINE, COARSE, COARSE_AFFINE, SHAPE, SPACING

SOLID = 0.6
"""Tissue that is nowhere darker than this share of the brain's median touches no CSF."""
BIAS_SIGMA_MM = 10.0
PURE_CSF_WEIGHT = 30
"""A thin sulcus darkens as it widens. Only the inside of wide spaces shows what CSF's own signal does."""
SMOOTHING_MM2 = 2.8
"""The variance of the blur that a head gets on its way into the subject's space."""


class Levels(NamedTuple):
    """How bright each tissue is in a head whose brain's median is 1."""

    csf: float
    grey: float
    white: float

    @classmethod
    def of(cls, mean: np.ndarray, brain: np.ndarray, solid: np.ndarray) -> "Levels":
        """Read them off a head, given its `brain` and its `solid_tissue`."""
        grey, white = np.quantile(mean[solid], [0.05, 0.85]).tolist()
        return cls(max(float(np.quantile(mean[brain], 0.002)), 0.01), grey, white)


def as_if_sharp(mean: np.ndarray, *curves: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
    """Return each curve of brightness as it looks if it acted on the scans before they were smoothed."""
    sharp = mean - SMOOTHING_MM2 / (2 * SPACING**2) * ndimage.laplace(mean)
    return [blur(curve(sharp).astype(np.float32), AFFINE, SMOOTHING_MM2**0.5) for curve in curves]


@cached_on_cpu
def _white_matter_nearby() -> tuple[np.ndarray, np.ndarray]:
    """Return the share of the tissue around each place in the template that is white, and its affine."""
    (grey, affine), (white, _) = (blur_and_thin(*load_template(kind), 3.0, 3.0) for kind in ("grey", "white"))
    return white / (white + grey + 1e-6), affine


def solid_tissue(mean: np.ndarray, brain: np.ndarray) -> np.ndarray:
    """Return the voxels of the `brain` that touch no CSF."""
    return brain & ~highest_around(mean <= SOLID)


def tissue_shares(mean: np.ndarray, levels: Levels, to_template: np.ndarray) -> np.ndarray:
    """Return (2, X, Y, Z): each voxel's share of grey matter, and of CSF."""
    (csf, grey, white), span = levels, max(levels.white - levels.grey, 0.01)
    nearby, affine = _white_matter_nearby()
    nearby = resample(nearby, np.linalg.inv(to_template) @ affine, SHAPE, AFFINE)
    # How bright the tissue is that shares a voxel with CSF.
    tissue = np.maximum(mean, grey + nearby * span)
    is_tissue = np.clip((mean - csf) / np.maximum(tissue - csf, 0.01), 0, 1)
    # What is darker than CSF is partly bone.
    shares = is_tissue * np.clip((white - tissue) / span, 0, 1), np.minimum(1 - is_tissue, mean / csf)
    return np.array(shares, np.float32)


def tissue_signals(heads: np.ndarray, shares: np.ndarray, brain: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """Return (V, 2): how much brighter each of the `tissue_shares` is in each head than in their mean."""
    mean = heads.mean(axis=0)
    solid, level = solid[COARSE], np.maximum(mean[COARSE], 0.1)
    inside, amount = brain[COARSE], blur(solid, COARSE_AFFINE, BIAS_SIGMA_MM) + 1e-6

    def without_bias(image: np.ndarray) -> np.ndarray:
        gain = blur(image / level * solid, COARSE_AFFINE, BIAS_SIGMA_MM) / amount
        return (image - gain * level)[inside]

    deep = ndimage.binary_erosion(inside, iterations=4)
    weights = 1 + PURE_CSF_WEIGHT * (deep * shares[1][COARSE] ** 4)[inside]
    # Ageing moves the walls of the ventricles, and those of the sulci. Each gets a term to keep it apart.
    walls = np.linalg.norm(np.gradient(np.minimum(mean, np.quantile(level[solid], 0.05))), axis=0)[COARSE]
    terms = [*shares[:, *COARSE], walls * deep, walls * ~deep]
    departures = [without_bias(head[COARSE] - mean[COARSE]) for head in heads]
    design = np.column_stack([without_bias(term) for term in terms])
    return robust_fit(design, np.array(departures), weights)[:, : len(shares)]
