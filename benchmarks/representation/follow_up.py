"""Four ways to simulate a head's visits, straight onto the grid of preprocessed volumes.

Each ages a head by its own mechanism and disturbs a visit in its own ways. lne was developed on the first
three. `unseen` was written afterwards, and scored once.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import torch
from heads import AFFINE, SHAPE
from scipy import ndimage
from torch.nn import functional

from lne.pipeline.simulate import rates
from lne.pipeline.simulate.ageing import Ageing
from lne.pipeline.simulate.head import FIELD_SPACING, Head
from lne.preprocessing import GRID_CENTRE, GRID_SIZE, blur, grid_points
from lne.preprocessing.algorithms.sampling import FWHM_PER_SIGMA
from lne.preprocessing.algorithms.template_grid import RESOLUTION

DISTORTION_MM = 0.35
"""The root mean square of a visit's distortion, inside the brain."""
HYDRATION = np.array([0.005, -0.001])
"""One standard deviation of a visit's log volumes of ventricles and tissue."""
POSITION = np.moveaxis(grid_points(SHAPE, AFFINE) - GRID_CENTRE, -1, 0).astype(np.float32) / 96


@cache
def _spline(size: int, count: int) -> torch.Tensor:
    """Return the matrix that reads `size` values at `count` even steps over the same extent."""
    return torch.tensor(ndimage.zoom(np.eye(size), (1, count / size), grid_mode=True, mode="nearest")).float()


def _resized(voxels: np.ndarray, count: int) -> np.ndarray:
    result, matrix = torch.as_tensor(voxels).float(), _spline(len(voxels), count)
    for _ in range(3):
        result = torch.tensordot(result, matrix, ([0], [0]))
    return result.contiguous().numpy()


def _smooth(rng: np.random.Generator, knots: int) -> np.ndarray:
    return _resized(rng.standard_normal((knots,) * 3), SHAPE[0])


def _read(voxels: np.ndarray, displacement: np.ndarray) -> np.ndarray:
    """Return (C, ...) `voxels`, on any grid of the head's extent, at each of its voxels' displaced place."""
    grid = torch.from_numpy((POSITION + displacement / 96).astype(np.float32)).flip(0).movedim(0, -1)
    return functional.grid_sample(torch.from_numpy(voxels)[None], grid[None], align_corners=False)[0].numpy()


class Erosion(Ageing):
    """Only the tissue's surface recedes, and nothing behind it moves."""

    def movements(self, regional: np.ndarray) -> np.ndarray:
        inwards = np.array(np.gradient(ndimage.gaussian_filter(self.head.tissue, 1.0)))
        lining = np.clip(4 * ndimage.gaussian_filter(self.head.ventricles, 1.5), 0, 1)
        return np.array([inwards * lining, inwards * (1 - lining) * regional**2])


class Patchy(Erosion):
    """Each person's ventricles widen most in places of their own, and the cortex recedes in others."""

    def movements(self, regional: np.ndarray) -> np.ndarray:
        places = regional[::-1, ::-1] ** 2
        widening = Ageing.movements(self, regional)[0] * places
        return np.array([widening, super().movements(regional)[1]])


class Lopsided(Ageing):
    """One side of a person's brain loses tissue faster, and its ventricles widen most on that side."""

    def __init__(self, head: Head, rng: np.random.Generator) -> None:
        self.side = np.exp(np.tensordot(rng.normal(0, 0.8, 3), POSITION, 1))
        super().__init__(head, rng)

    def movements(self, regional: np.ndarray) -> np.ndarray:
        widening, opening = super().movements(regional * self.side)
        return np.array([widening * self.side, opening])


def _random_distortion(rng: np.random.Generator) -> np.ndarray:
    return np.array([_smooth(rng, 5) for _ in range(3)])


def _gradient_distortion(rng: np.random.Generator) -> np.ndarray:
    """A cubic in the position, as a gradient coil's error is."""
    powers = [each for degree in (1, 2, 3) for each in combinations_with_replacement(POSITION, degree)]
    terms = np.array([np.prod(factors, 0) * len(factors) for factors in powers], np.float32)
    return np.tensordot(rng.standard_normal((3, len(terms)), np.float32), terms, 1)


def _misalignment_and_shim(rng: np.random.Generator) -> np.ndarray:
    """A turn and a stretch that alignment has left, and local shifts along the readout axis."""
    distortion = np.tensordot(rng.standard_normal((3, 3), np.float32), POSITION, 1)
    distortion[2] += 0.7 * _smooth(rng, 8)
    return distortion


def _sag_and_twist(rng: np.random.Generator) -> np.ndarray:
    """The brain's middle sinks whichever way the head lies, and a nod during the scan twists the slices."""
    sag = np.multiply.outer(rng.standard_normal(3, np.float32), np.exp(-4 * np.square(POSITION).sum(0)))
    twist = np.cross(rng.standard_normal(3, np.float32), POSITION, axis=0) * POSITION[2]
    return sag + 2 * twist + 0.2 * _random_distortion(rng)


def _ringing_and_coil(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Edges ring, grey and white matter lie closer or further apart, and one side is nearer to the coil."""
    axis, step = rng.integers(3), rng.integers(1, 3)
    echoes = np.roll(image, step, axis) + np.roll(image, -step, axis)
    image = image + float(rng.normal(0, 0.03)) * (echoes - 2 * image)
    image = image + float(rng.normal(0, 0.08)) * np.clip(image - 1, -0.25, 0.25) * np.clip(2 * image, 0, 1)
    return image * np.exp(np.tensordot(rng.normal(0, 0.015, 3).astype(np.float32), POSITION, 1))


def _filter_and_fluid(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An edge filter of any strength, thicker slices, fluid that is nulled more or less, a bright centre."""
    image = image + float(rng.normal(0, 0.05)) * (image - blur(image, AFFINE, 2.0))
    image = blur(image, AFFINE, np.array([0.1, 0.1, rng.uniform(0.5, 1.0)]))
    image = image + float(rng.normal(0, 0.025)) * np.clip(1 - image, 0, 1)
    return image * np.exp(float(rng.normal(0, 0.03)) * np.square(POSITION).sum(0))


def _gamma_and_shading(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return image ** float(rng.lognormal(0, 0.05)) * np.exp(0.01 * _smooth(rng, 4))


def _tissue_levels_and_motion(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fluid, grey and white matter each get their own level. Motion blurs, and leaves a faint ghost."""
    levels = np.array([0, 0.35, 0.85, 1.2, 4])
    image = np.interp(image, levels, levels + rng.normal(0, [0, 0.012, 0.012, 0.012, 0])).astype(np.float32)
    image = blur(image, AFFINE, rng.uniform(0.3, 0.8, 3))
    return image + float(rng.normal(0, 0.01)) * (np.roll(image, rng.integers(3, 12), 1) - image)


class Setting(NamedTuple):
    """How heads age and how visits differ. `fast` is the fast group's multiple of the typical pace."""

    ageing: type[Ageing]
    curves: tuple[rates.Curve, rates.Curve]
    fast: float
    distortion: Callable[[np.random.Generator], np.ndarray]
    contrast: Callable[[np.ndarray, np.random.Generator], np.ndarray]

    def log_changes(self, age: float, years: float, pace: float) -> np.ndarray:
        return pace * np.array([curve.change(age, age + years) for curve in self.curves])


SETTINGS = {
    "tuning": Setting(Ageing, (rates.VENTRICLES, rates.TISSUE), 2.5, _random_distortion, _gamma_and_shading),
    "eroding": Setting(
        Erosion,
        (rates.Curve(0.015, 0.035, 55, 15), rates.Curve(-0.002, -0.005, 55, 15)),
        2.0,
        _gradient_distortion,
        _tissue_levels_and_motion,
    ),
    "patchy": Setting(
        Patchy,
        (rates.Curve(0.012, 0.035, 60, 12), rates.Curve(-0.003, -0.006, 60, 12)),
        2.0,
        _misalignment_and_shim,
        _filter_and_fluid,
    ),
    "unseen": Setting(
        Lopsided,
        (rates.Curve(0.014, 0.032, 58, 14), rates.Curve(-0.0025, -0.006, 62, 14)),
        2.0,
        _sag_and_twist,
        _ringing_and_coil,
    ),
}


class Scanner:
    """Visits of one head. All share one mask and one affine, as they do after `lne preprocess`."""

    def __init__(self, head: Head, kept: np.ndarray, setting: Setting) -> None:
        self.fine = _resized(head.voxels, 2 * SHAPE[0])[None].clip(0)
        self.brain, self.kept, self.setting = head.tissue > 0.5, kept, setting

    def volume(
        self, ageing: Ageing, log_changes: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Return a z-scored volume after these changes of log volume, and its ventricles' log volume."""
        back = -ageing.velocity(log_changes + HYDRATION * rng.standard_normal())
        distortion = self.setting.distortion(rng)
        # Aligning the visits removes a shift.
        distortion -= distortion[:, self.brain].mean(1)[:, None, None, None]
        distortion *= DISTORTION_MM / np.sqrt(np.square(distortion[:, self.brain]).sum(0).mean())
        displacement = distortion + _read(back, distortion + back / 2)
        image = self.setting.contrast(_read(self.fine, displacement)[0], rng)
        image += float(rng.uniform(0.015, 0.035)) * rng.standard_normal(SHAPE, np.float32)
        sigma = np.sqrt(RESOLUTION**2 - FIELD_SPACING**2) / FWHM_PER_SIGMA
        volume = _resized(blur(image * self.kept, AFFINE, sigma), GRID_SIZE).clip(0)
        ventricles = _read(ageing.head.ventricles[None], displacement).sum(dtype=float)
        return (volume - volume.mean()) / volume.std(), float(np.log(ventricles))
