"""How fast simulated brains age. The curves are round figures of a plausible size, fitted to no data."""

from typing import NamedTuple

import numpy as np

GROUP_PACE = {"NC": 1.0, "AD": 2.5}
PACE_SPREAD = 0.25
"""The standard deviation of the logarithm of a person's pace within a group."""


class Curve(NamedTuple):
    """A yearly change of log volume that goes from `young` to `old` along a logistic curve in age."""

    young: float
    old: float
    midpoint: float
    width: float

    def change(self, start: float, end: float) -> float:
        """Return the change of log volume between two ages."""
        early, late = np.logaddexp(0, (np.array([start, end]) - self.midpoint) / self.width)
        return float(self.young * (end - start) + (self.old - self.young) * self.width * (late - early))


VENTRICLES = Curve(young=0.015, old=0.04, midpoint=65, width=8)
TISSUE = Curve(young=-0.002, old=-0.006, midpoint=65, width=10)


def draw_pace(diagnosis: str, rng: np.random.Generator) -> float:
    """Return a person's multiple of the typical rate for their age."""
    return GROUP_PACE[diagnosis] * float(rng.lognormal(0, PACE_SPREAD))


def log_changes(start: float, end: float, pace: float = 1.0) -> np.ndarray:
    """Return the change of log volume of the ventricles and of the tissue between two ages."""
    return pace * np.array([VENTRICLES.change(start, end), TISSUE.change(start, end)])
