"""FA maps of adolescents whose white matter matures, and more slowly once they drink heavily."""

from functools import cache
from itertools import pairwise

import numpy as np

from ...preprocessing import (
    GRID_CENTRE,
    blur,
    centred_affine,
    fa_template,
    grid_points,
    load_template,
    low_pass,
    sample,
)
from .acquisition import Acquisition
from .deformation import individual_shape, smooth_noise
from .head import FIELD_SPACING
from .population import Person, Population, Visits
from .rates import PACE_SPREAD, Curve

INTERVALS = (1.0, 2.0)
GROUPS = ("low", "heavy")
MATURING = Curve(young=0.02, old=0.006, midpoint=22, width=3)
"""Of the log of white matter's FA. Like the adults' curves, round figures that are fitted to no data."""
REFERENCE_AGE = 20.0
SLOWED = 0.25
PERSONAL_SPREAD = 0.015
VISIT_ERROR, REGIONAL_ERROR, REGIONAL_LENGTH_MM = 0.007, 0.012, 15.0
"""The standard deviations of a visit's error in the log of white matter's FA, everywhere and by region.
Together they give its mean about the `FA_RESCAN_ERROR`, and nothing in a map tells that from maturation."""
FLOOR_PER_NOISE = 1.2
"""Noise makes even an isotropic voxel look anisotropic. This is that FA, as a multiple of the noise."""
SHAPE = (88, 108, 92)
AFFINE = centred_affine(SHAPE, FIELD_SPACING, GRID_CENTRE)


@cache
def _template() -> np.ndarray:
    """Return FA, white matter and the brain on the grid."""
    fa, affine = fa_template()
    maps = (fa, load_template("white").voxels, (fa > 0).astype(np.float32))
    return np.array([sample(*low_pass(each, affine, 2.5), grid_points(SHAPE, AFFINE)) for each in maps])


def _individual_brain(rng: np.random.Generator) -> np.ndarray:
    """Return `_template` with a size, a shape and tracts of its own."""
    maps = sample(_template(), AFFINE, individual_shape(SHAPE, GRID_CENTRE, rng))
    maps[0] *= np.exp(0.15 * smooth_noise(SHAPE, 4, rng))
    return maps


def _maturation(ages: np.ndarray, paces: np.ndarray) -> np.ndarray:
    """Return the change of log FA from the first of V `ages` to each, given a pace from each age on."""
    typical = [MATURING.change(*interval) for interval in pairwise(ages)]
    return np.cumsum([0, *(paces[:-1] * typical)])


def _pace_over_follow_up(ages: np.ndarray, paces: np.ndarray) -> float:
    """Return the slope of `_maturation` on time, as a multiple of that which is typical at these ages."""
    if len(ages) == 1:
        return float(paces[0])
    own, typical = ((ages - ages.mean()) @ _maturation(ages, each) for each in (paces, np.ones_like(paces)))
    return float(own / typical)


def _scan(
    fa: np.ndarray, brain: np.ndarray, acquisition: Acquisition, spacing: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the masked map that a scanner makes of `fa`, and its affine."""
    shape = tuple(round(size * FIELD_SPACING / spacing) for size in SHAPE)
    affine = centred_affine(shape, spacing, GRID_CENTRE)
    origins = acquisition.origins(grid_points(shape, affine), np.array(GRID_CENTRE))
    noise = blur(rng.standard_normal(shape, np.float32), affine, spacing / 2)
    noisy = sample(fa, AFFINE, origins, order=3) + acquisition.noise * noise / noise.std()
    scan = np.hypot(noisy, FLOOR_PER_NOISE * acquisition.noise).clip(0, 1)
    return (scan * (sample(brain, AFFINE, origins) > 0.5)).astype(np.float32), affine


def visits(person: Person, group: str, count: int, spacing: float, rng: np.random.Generator) -> Visits:
    """Yield each visit's FA, affine and truth. A `heavy` subject's label changes at a later visit."""
    fa, white, brain = _individual_brain(rng)
    years = np.cumsum([0, *rng.uniform(*INTERVALS, count - 1)]).round(2)
    onset = rng.integers(1, max(count - 1, 2)) if group == GROUPS[1] else count
    ages, drinks, own_pace = person.age + years, np.arange(count) >= onset, rng.lognormal(0, PACE_SPREAD)
    paces = own_pace * np.where(drinks, SLOWED, 1)
    start = MATURING.change(REFERENCE_AGE, person.age) + rng.normal(0, PERSONAL_SPREAD)
    for visit, maturity in enumerate(start + _maturation(ages, paces)):
        true_fa, acquisition = fa * np.exp(maturity * white), Acquisition.draw(rng)
        error = rng.normal(0, VISIT_ERROR) + REGIONAL_ERROR * smooth_noise(SHAPE, REGIONAL_LENGTH_MM, rng)
        truth = {
            "years": float(years[visit]),
            "age": float(ages[visit]),
            "drinking": GROUPS[int(drinks[visit])],
            "pace": _pace_over_follow_up(ages, paces),
            "pace_without_drinking": own_pace,
            "white_matter_fa": float(true_fa[white > 0.9].mean()),
        } | acquisition.truth()
        del truth["gain"]
        yield *_scan(true_fa * np.exp(error * white), brain, acquisition, spacing, rng), truth


ADOLESCENTS = Population((12.0, 21.0), GROUPS, "drinking", visits, takes_real_heads=False, version=2)
