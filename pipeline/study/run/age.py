"""The linear head for brain age, which is to hold on other scanners too."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from scipy import ndimage

from ....models import FEATURE_SHAPE, TissueNetwork
from ...model import Linear, Model
from .linear import fit_linear

NEIGHBOURS_SHARE = 0.7
"""Of a cell's blurred surroundings, so much is subtracted from it. A scanner moves wide areas alike."""


def fit_steady(maps: np.ndarray, examples: pd.DataFrame, shape: Sequence[int], drift: np.ndarray) -> Linear:
    """Fit a ridge regression that prefers local differences, and that the `drift` (K, D) hardly moves.

    Args:
        maps: (N, D), each row being a map of the `shape` (C, X, Y, Z).
    """

    def local(rows: np.ndarray) -> np.ndarray:
        blurred = ndimage.gaussian_filter(rows.reshape(-1, *shape), 1, axes=(2, 3, 4))
        return rows - NEIGHBOURS_SHARE * blurred.reshape(rows.shape)

    linear = fit_linear(local(maps), examples, False, local(drift))
    # The filter is symmetric, so the same weights, filtered, apply to the maps as they are.
    return Linear(torch.tensor(local(linear.weight.numpy())), linear.bias)


def fit_age(z: np.ndarray, examples: pd.DataFrame, model: Model | None) -> Linear:
    """Return the head for the z (N, D) that this model gave, with `examples` as for `fit_linear`.

    A tissue network's head leaves out z0, whose histograms do not ignore the scanner.
    """
    if model is None or not isinstance(network := model.encoder.network, TissueNetwork):
        return fit_linear(z, examples, False)
    with torch.no_grad():
        drift = model.encoder.axis.gain * network.mixing(network.drift.view(-1, *FEATURE_SHAPE)).flatten(1)
    is_used = np.arange(z.shape[1]) > 0
    linear = fit_steady(z * is_used, examples, FEATURE_SHAPE, drift.double().numpy() * is_used)
    return Linear(linear.weight * torch.tensor(is_used), linear.bias)
