"""FA maps of adolescents whose white matter matures, and more slowly once they drink heavily."""

from functools import cache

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


def visits(person: Person, group: str, count: int, spacing: float, rng: np.random.Generator) -> Visits:
    """Yield each visit's FA, affine and truth. A `heavy` subject's label changes at a later visit."""
    age = person.age
    fa, white, brain = _individual_brain(rng)
    shape = tuple(round(size * FIELD_SPACING / spacing) for size in SHAPE)
    affine, pace = centred_affine(shape, spacing, GRID_CENTRE), rng.lognormal(0, PACE_SPREAD)
    onset = rng.integers(1, max(count - 1, 2)) if group == GROUPS[1] else count
    maturity, years = MATURING.change(REFERENCE_AGE, age) + rng.normal(0, PERSONAL_SPREAD), 0.0
    for visit in range(count):
        true_fa, acquisition = fa * np.exp(maturity * white), Acquisition.draw(rng)
        origins = acquisition.origins(grid_points(shape, affine), np.array(GRID_CENTRE))
        noise = blur(rng.standard_normal(shape, np.float32), affine, spacing / 2)
        scan = np.hypot(
            sample(true_fa, AFFINE, origins, order=3) + acquisition.noise * noise / noise.std(), 0.03
        )
        truth = {"years": years, "age": age + years, "drinking": GROUPS[int(visit >= onset)], "pace": pace}
        truth |= {"white_matter_fa": float(true_fa[white > 0.9].mean())} | acquisition.truth()
        del truth["gain"]
        yield (scan.clip(0, 1) * (sample(brain, AFFINE, origins) > 0.5)).astype(np.float32), affine, truth
        later = round(years + rng.uniform(*INTERVALS), 2)
        maturity += pace * (SLOWED if visit >= onset else 1) * MATURING.change(age + years, age + later)
        years = later


ADOLESCENTS = Population((12.0, 21.0), GROUPS, "drinking", visits, takes_real_heads=False)
