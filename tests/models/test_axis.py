"""The ageing axis, on made-up features whose signal and noise are known."""

import pytest
import torch

from lne.models import Encoder
from lne.models.axis import AgeingAxis, ageing_axis, discriminant
from lne.models.head import Head

SIZE = 200
SIGNAL = torch.eye(SIZE)[1:9].sum(0) * 0.3
# A large nuisance that overlaps the signal, as a change of contrast does.
NUISANCE = torch.eye(SIZE)[1:5].sum(0) * 5


def noise(count):
    return torch.randn(count, SIZE) + torch.randn(count, 1) * NUISANCE


def cohort(subjects, signal=SIGNAL):
    interval = 1 + 2 * torch.rand(subjects)
    return interval[:, None] * signal + noise(subjects), interval, torch.arange(subjects)


def test_with_enough_data_it_is_fishers_discriminant():
    change, interval, _ = cohort(20_000)
    expected = torch.linalg.solve(torch.eye(SIZE) + torch.outer(NUISANCE, NUISANCE), SIGNAL)
    weight = discriminant(change, interval, noise(5000))
    assert torch.cosine_similarity(weight, expected, 0) > 0.95
    assert torch.cosine_similarity(SIGNAL, expected, 0) < 0.75


def test_new_subjects_move_by_one_a_year_although_the_fit_flatters_its_own():
    cohorts, rescans = [cohort(150) for _ in range(8)], noise(1000)
    ours = [ageing_axis(*each, rescans) @ SIGNAL.double() for each in cohorts]
    flattered = [discriminant(*each[:2], rescans) @ SIGNAL for each in cohorts]
    assert torch.stack(ours).mean() == pytest.approx(1, abs=0.15)
    assert torch.stack(flattered).mean() < 0.65


def test_heads_that_do_not_change_or_too_few_have_no_axis():
    rescans = noise(300)
    assert sum(ageing_axis(*cohort(30, 0 * SIGNAL), rescans) is not None for _ in range(30)) <= 2
    assert ageing_axis(*cohort(4, 100 * SIGNAL), rescans) is None
    assert ageing_axis(*cohort(8, 100 * SIGNAL), rescans) is not None
    assert ageing_axis(torch.zeros(9, SIZE), *cohort(9)[1:], rescans) is None


def test_z0_is_the_position_and_the_features_can_be_had_back():
    axis, features, weight = AgeingAxis(SIZE), 2 + noise(50), SIGNAL.double()
    assert torch.equal(axis(features), features)
    assert not axis.is_fitted
    axis.set(weight, features)
    z, position = axis(features), features @ SIGNAL
    torch.testing.assert_close(z[:, 0] - axis.gain * features[:, 0], position - position.mean())
    assert z[:, 1:].var(0).sum().sqrt() == pytest.approx(0.1 * position.std().item(), rel=0.01)
    torch.testing.assert_close(axis.undo(z), features, atol=1e-3, rtol=0)


def test_weights_without_an_axis_load_as_the_bare_encoder_and_half_an_axis_is_refused():
    encoder = Encoder()
    whole = Encoder().state_dict()
    encoder.axis.set(torch.rand(1024).double(), torch.randn(5, 1024))
    encoder.load_state_dict({name: each for name, each in whole.items() if name.startswith("blocks.")})
    features = torch.randn(2, 1024)
    assert torch.equal(encoder.axis(features), features)
    with pytest.raises(RuntimeError, match=r"axis\.gain"):
        encoder.load_state_dict({name: each for name, each in whole.items() if name != "axis.gain"})


def test_a_head_narrows_a_dominant_input_and_otherwise_scales_all_alike():
    inputs = torch.randn(100, 2, 64) * torch.linspace(1, 3, 64)
    inputs[:, 0, 0] *= 1000
    head = Head(inputs)
    variance = ((inputs - head.centre) / head.spread).var(0)
    assert variance[0, 0] / variance[0].sum() == pytest.approx(0.9, abs=1e-3)
    assert head.spread[1].unique().tolist() == pytest.approx(
        [inputs[:, 1].var(0, False).mean().sqrt().item()]
    )
