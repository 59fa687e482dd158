"""The head for brain age, and the drift that it is to ignore."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch

from lne.models import Encoder, TissueNetwork
from lne.models.anatomy.drift import DIRECTIONS, drift_of
from lne.pipeline.study.run.age import fit_age, fit_steady
from lne.pipeline.study.run.linear import _SteadyRidge, fit_linear


def examples_of(ages):
    return pd.DataFrame({"y": ages, "person": range(len(ages)), "unit": range(len(ages))})


@pytest.mark.parametrize("people", [3, DIRECTIONS])
def test_a_drift_gives_any_heads_mean_square_move(people):
    moves, weights = 1 + torch.randn(people, 200), torch.randn(200, 5)
    drift = drift_of(moves)
    assert drift.shape == (DIRECTIONS, 200)
    torch.testing.assert_close(
        (drift @ weights).square().sum(0), (moves @ weights).square().mean(0), rtol=1e-4, atol=0
    )


@pytest.mark.parametrize("columns", [4, 60])
def test_the_steady_ridge_has_the_closed_form(rng, columns):
    x, y, drift = 3 + rng.normal(size=(20, columns)), rng.normal(50, 9, 20), rng.normal(size=(3, columns))
    weights = rng.uniform(0.2, 2, 20)
    found = _SteadyRidge(0.7, drift).fit(x, y, weights)
    centre, mean = np.average(x, 0, weights), np.average(y, 0, weights)
    weighted = (x - centre).T * weights
    normal = weighted @ (x - centre) + weights.sum() * drift.T @ drift + 0.7 * np.eye(columns)
    expected = np.linalg.solve(normal, weighted @ (y - mean))
    np.testing.assert_allclose([*found.coef_, found.intercept_], [*expected, mean - centre @ expected])


def test_a_steady_heads_weights_apply_to_the_maps_as_they_are(rng):
    maps = rng.normal(size=(200, 2 * 3 * 4 * 2))
    true = rng.normal(size=maps.shape[1])
    head = fit_steady(maps, examples_of(50 + maps @ true), (2, 3, 4, 2), np.zeros((1, len(true))))
    np.testing.assert_allclose([*head.weight, head.bias], [*true, 50], atol=0.03)


def test_a_tissue_networks_head_ignores_its_drift_and_z0_and_still_finds_age(rng):
    ages, (anatomy, contrast) = rng.uniform(20, 80, 80), rng.normal(size=(2, 1024))
    encoder = Encoder(network=TissueNetwork())
    encoder.axis.gain.fill_(0.01)
    # On this scanner contrast tells age as well as anatomy does. Another one moves it by 30 years.
    encoder.network.drift = drift_of(torch.tensor(30 * contrast[None]).float())
    z = 0.01 * (np.outer(ages, anatomy + contrast) + rng.normal(0, 20, (80, 1024)))
    plain = fit_age(z[:60], examples_of(ages[:60]), Mock(encoder=Encoder()))
    steady = fit_age(z[:60], examples_of(ages[:60]), Mock(encoder=encoder))
    assert torch.equal(plain.weight, fit_linear(z[:60], examples_of(ages[:60]), False).weight)
    moves = [float(0.3 * contrast @ head.weight.numpy()) for head in (plain, steady)]
    assert moves == pytest.approx([15, 0], abs=2)
    assert (steady.weight[0], abs(steady(z[60:]) - ages[60:]).mean() < 1.5) == (0, True)
