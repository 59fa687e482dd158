"""What the age heads of the starter and of all its baselines share."""

from collections.abc import Callable

import pandas as pd
import torch
from torch import Tensor

from lne.models.anatomy.drift import drift_of
from lne.pipeline.model import Linear

STRETCH = 1.15
"""A regression leans towards its own cohort's mean age, which says nothing about another site's people. This
takes back half of that lean."""
Measure = Callable[[Tensor], Tensor]


@torch.no_grad()
def measured(measure: Measure, volumes: Tensor) -> Tensor:
    return torch.cat([measure(part) for part in volumes.split(8)])


def examples_of(heads: pd.DataFrame, *copies: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each of the `heads`, and then for each copy, whose `head` says whose it is."""
    person = pd.concat([heads.subject, *(each["head"] for each in copies)], ignore_index=True)
    return pd.DataFrame({"y": person.map(heads.set_index("subject").age), "person": person, "unit": person})


def drift_of_copies(of_heads: Tensor, of_copies: Tensor, heads: pd.DataFrame, copies: pd.DataFrame) -> Tensor:
    """Return the drift from the features of some heads to those of their copies."""
    return drift_of((of_copies - of_heads[pd.Index(heads.subject).get_indexer(copies["head"])]).flatten(1))


def stretched(linear: Linear, examples: pd.DataFrame) -> Linear:
    mean = float(examples.y.mean())
    return Linear(STRETCH * linear.weight, mean + STRETCH * (linear.bias - mean))
