"""What a final model holds beside its encoder. All of it is a summary of the cohort: no scan, and no ID."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from torch import Tensor

from ..errors import RefusalError
from .tensors import as_bytes, read_tensors

COVERAGE = 0.9
AGE_SLACK = 2.0
"""By how many years an age may lie outside those that the model was fitted to."""
ADULT = 18
LIKE_A_CHILD = 25
"""A model of adults gives a child a brain age of up to about this."""
OWN_SCANNER = 1.2
"""The distance in `appearances` within which most scans from a model's own scanners lie."""


@dataclass(frozen=True)
class Linear:
    """A linear head: from z (N, 1024), or z1 and Δz side by side (N, 2048), to one number each (N,)."""

    weight: Tensor
    bias: float | list[float]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weight.numpy() + self.bias


@dataclass(frozen=True)
class Number:
    """A head for a number. All but `linear` comes from subjects that their fold's encoder and head never saw.

    Attributes:
        margin: half the width of the interval.
        slope, intercept: the line that the predictions follow against the true value.
        span: the least and the most that it was fitted to.
        scanners: how the `appearances` of its scans scatter. Format 1 did not store it.
        widening: the margin grows with this power of a scan's distance from those.
    """

    linear: Linear
    margin: float
    slope: float
    intercept: float
    span: list[float]
    scanners: "Spread | None" = None
    widening: float = 1.0

    def margins(self, appearance: np.ndarray) -> np.ndarray:
        """Return half the width (N,) of the interval of scans with these `appearances`."""
        distance = np.ones(len(appearance)) if self.scanners is None else self.scanners.distance(appearance)
        return self.margin * np.maximum(distance / OWN_SCANNER, 1) ** self.widening

    def is_outside(self, ages: pd.Series) -> pd.Series:
        """Tell which ages are beyond those that it knows. An unknown one is not."""
        return (ages < self.span[0] - AGE_SLACK) | (ages > self.span[1] + AGE_SLACK)

    def is_unknown_child(self, ages: pd.Series) -> pd.Series:
        """Tell which ages are a child's, and below those that it knows."""
        return ages < min(ADULT, self.span[0] - AGE_SLACK)

    def may_be_younger(self, ages: pd.Series, z: np.ndarray) -> pd.Series:
        """Tell which scans have no known age, and an estimate that someone below its ages could get."""
        lowest = self.span[0] if self.span[0] < ADULT else max(self.span[0], LIKE_A_CHILD)
        return ages.isna() & (self.linear(z) < lowest)


@dataclass(frozen=True)
class Label:
    """A head for two classes or more.

    Attributes:
        of_scan, of_pair: logits of the last class if both were equally common. Only a subject's label has
            a head for pairs.
        share: how common the last class was in the cohort. Format 1 did not store it. With more than two
            classes, each has a logit and a share.
    """

    classes: list[str]
    of_scan: Linear
    of_pair: Linear | None
    share: float | list[float] = 0.5

    def probability(self, logits: np.ndarray) -> np.ndarray:
        """Return each class's probability (N, K), among people who are in them by their `share`."""
        shares = self.share if isinstance(self.share, list) else [1 - self.share, self.share]
        return class_probabilities(logits, np.array(shares))


def class_probabilities(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return (N, K) probabilities at these `shares` (K,), from logits (N,) or (N, K) for equal shares."""
    logits = logits if logits.ndim > 1 else np.column_stack([np.zeros(len(logits)), logits])
    return softmax(logits + np.log(shares), 1)


@dataclass(frozen=True)
class Spread:
    """How the training scans' z scatter, in units in which a typical unseen scan lies at the distance 1.

    Attributes:
        centre, scale: (1024,), by which z is standardised first.
        axes, deviations: K principal components (K, 1024), and the standard deviation along each.
        rest: the deviation in all other directions together.
        limit: the distance from which a scan is far from the training data.
    """

    centre: Tensor
    scale: Tensor
    axes: Tensor
    deviations: Tensor
    rest: float
    limit: float = float("inf")

    def distance(self, z: np.ndarray) -> np.ndarray:
        """Return the Mahalanobis distance (N,) of each of z (N, 1024) from the training scans."""
        offset = (torch.tensor(z) - self.centre) / self.scale
        along = offset @ self.axes.T
        beside = (offset - along @ self.axes).norm(dim=1) / self.rest
        return (((along / self.deviations).square().mean(1) + beside.square()) / 2).sqrt().numpy()


@dataclass(frozen=True)
class Field:
    """Some training pairs as `arrows` (N, 2, 2) in the plane of two `axes`, with `ages` in whole years."""

    centre: Tensor
    axes: Tensor
    arrows: Tensor
    ages: Tensor

    def place(self, z: np.ndarray) -> np.ndarray:
        """Return the points (N, 2) of z (N, 1024) in this plane."""
        return (z - self.centre.numpy()) @ self.axes.numpy().T


@dataclass(frozen=True)
class Heads:
    """All that `lne predict` needs beside the encoder.

    Attributes:
        numbers, labels: the heads, by their target's name.
        year: how far z0 moves in a typical year, or None if the encoder has no ageing axis.
        is_simulated: the encoder or the heads learned from simulated follow-up.
        reference: the subjects that `year` is typical of, as in `diagnosis=NC`. If empty, it is the encoder's
            training subjects.
    """

    numbers: dict[str, Number]
    labels: dict[str, Label]
    spread: Spread
    field: Field
    year: float | None
    is_simulated: bool
    reference: str = ""

    @property
    def age(self) -> Number | None:
        """The head for brain age, if there is one."""
        return self.numbers.get("age")

    def as_bytes(self) -> bytes:
        """Return the content of `heads.pt`."""
        return as_bytes(asdict(self))

    @staticmethod
    def read(path: Path) -> "Heads":
        """Load `heads.pt`."""
        stored = read_tensors(path)
        try:
            parts: dict[str, Any] = {
                "numbers": {name: _number(each) for name, each in stored["numbers"].items()},
                "labels": {
                    name: Label(**_linear(each, "of_scan", "of_pair"))
                    for name, each in stored["labels"].items()
                },
                "spread": Spread(**stored["spread"]),
                "field": Field(**stored["field"]),
            }
            return Heads(**stored | parts)
        except (KeyError, TypeError, AttributeError) as error:
            raise RefusalError(f"{path} is damaged. Restore it.") from error


def _number(stored: dict[str, Any]) -> Number:
    fields = _linear(stored, "linear")
    if stored.get("scanners"):
        fields["scanners"] = Spread(**stored["scanners"])
    return Number(**fields)


def _linear(stored: dict[str, Any], *names: str) -> dict[str, Any]:
    return stored | {name: Linear(**stored[name]) for name in names if stored[name]}
