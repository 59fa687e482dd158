"""The age head that the starter and all its baselines get."""

import numpy as np
import pandas as pd

from lne.pipeline.model import Linear
from lne.pipeline.study.run.linear import fit_linear

STRETCH = 1.15
"""A regression leans towards its own cohort's mean age, which says nothing about another site's people. This
takes back half of that lean."""


def examples_of(heads: pd.DataFrame, *copies: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each of the `heads`, and then for each copy, whose `head` says whose it is."""
    person = pd.concat([heads.subject, *(each["head"] for each in copies)], ignore_index=True)
    return pd.DataFrame({"y": person.map(heads.set_index("subject").age), "person": person, "unit": person})


def fit_age(features: np.ndarray, examples: pd.DataFrame) -> Linear:
    linear, mean = fit_linear(features, examples, False), float(examples.y.mean())
    return Linear(STRETCH * linear.weight, mean + STRETCH * (linear.bias - mean))
