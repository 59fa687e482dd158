"""What a simulated cohort of one modality differs in from that of another."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

Visits = Iterator[tuple[np.ndarray, np.ndarray, dict[str, Any]]]
"""Each visit's (X, Y, Z) voxels, their affine, and its row of `truth.csv`."""


class Person(NamedTuple):
    """A subject to simulate, with their age in years. Without an `image`, they are made from the template."""

    subject: str
    age: float
    image: str | None = None


class Population(NamedTuple):
    """A kind of simulated cohort.

    Attributes:
        ages: the range of ages at the first visit, in years.
        groups: the labels, which equally many subjects get, and `label_column` their column.
        visits: makes the scans from a person, their group, the number of visits and the voxel size in mm.
        takes_real_heads: whether a person may have an `image`.
        version: keeps a folder that another version of the population began from being continued.
    """

    ages: tuple[float, float]
    groups: tuple[str, ...]
    label_column: str
    visits: Callable[[Person, str, int, float, np.random.Generator], Visits]
    takes_real_heads: bool
    version: int | None = None
