"""Each equation against loops written from the paper, in decimal arithmetic where floats underflow."""

import math
from decimal import Decimal

import numpy as np
import pytest
import torch

from lne.models import (
    Clustering,
    Encoded,
    LNELoss,
    Pairs,
    ProgressionLoss,
    ProtoNCELoss,
    mean_cosine,
    relative_spread,
)
from lne.models.losses import adjacency, reconstruction


def cosine(a, b):
    return np.dot(a, b) / math.hypot(*a) / math.hypot(*b)


def slow_progression(z1, dz, neighbours=5, subjects=None):
    z1, dz, total = z1.numpy(), dz.numpy(), 0
    for i in range(len(z1)):
        others = [j for j in range(len(z1)) if j != i and (subjects is None or subjects[i] != subjects[j])]
        nearest = sorted((math.dist(z1[i], z1[j]), j) for j in others)[:neighbours]
        sigma = nearest[-1][0] - nearest[0][0]
        weights = [Decimal(-(p**2) / (2 * sigma**2)).exp() for p, _ in nearest]
        dh = sum(float(a / sum(weights)) * dz[j] for a, (_, j) in zip(weights, nearest, strict=True))
        total += 1 - cosine(dz[i], dh)
    return total / len(z1)


def slow_proto_nce(z1, clusterings, pairs, unit_length):
    similarity, terms = cosine if unit_length else np.dot, []
    for centroids, phi, labels in clusterings:
        for z, pair in zip(z1.numpy(), pairs, strict=True):
            scores = [math.exp(similarity(z, c) / p) for c, p in zip(centroids.numpy(), phi, strict=True)]
            terms.append(-math.log(scores[labels[pair]] / sum(scores)))
    return np.mean(terms)


def normal(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def clusterings(pairs=20, size=7):
    return [
        Clustering(normal(k, size), 0.2 + torch.rand(k).double(), torch.randint(k, (pairs,))) for k in (5, 2)
    ]


def test_reconstruction_is_each_scans_mean_squared_error():
    images = torch.randn(11, 1, 3, 4, 5)
    offsets = torch.arange(11.0)
    torch.testing.assert_close(reconstruction(images, images + offsets.view(-1, 1, 1, 1, 1)), offsets**2)


@pytest.mark.parametrize("unit_length", [True, False])
def test_proto_nce_matches_the_slow_version(unit_length):
    z1, found, pairs = normal(9, 7), clusterings(), torch.randperm(20)[:9]
    loss = ProtoNCELoss(unit_length=unit_length)(z1, found, pairs)
    assert float(loss) == pytest.approx(slow_proto_nce(z1, found, pairs, unit_length))


def test_proto_nce_does_not_grow_with_the_length_of_z():
    z1, found, pairs = normal(9, 7), clusterings(), torch.arange(9)
    torch.testing.assert_close(ProtoNCELoss()(100 * z1, found, pairs), ProtoNCELoss()(z1, found, pairs))


def test_an_unclustered_pair_takes_its_nearest_centroid():
    found = Clustering(torch.eye(2), torch.full((2,), 0.5), torch.tensor([0]))
    loss = ProtoNCELoss()(torch.tensor([[0.0, 3.0]]), [found])
    assert float(loss) == pytest.approx(math.log(1 + math.exp(-2)))


@pytest.mark.parametrize("count", [3, 5, 6, 7, 30])
@pytest.mark.parametrize("size", [2, 16])
def test_progression_matches_the_slow_version_in_batches_of_any_size(count, size):
    z1, dz = normal(count, size), normal(count, size)
    assert float(ProgressionLoss()(z1, dz)) == pytest.approx(slow_progression(z1, dz))


def test_neighbours_can_be_limited_to_other_subjects():
    subjects = torch.tensor([0] * 7 + [1, 1, 2, 3])
    z1, dz = normal(11, 4), normal(11, 4)
    expected = slow_progression(z1, dz, subjects=subjects)
    assert float(ProgressionLoss()(z1, dz, subjects)) == pytest.approx(expected)


def test_a_batch_of_one_subject_uses_its_own_pairs():
    z1, dz = normal(6, 4), normal(6, 4)
    assert float(ProgressionLoss()(z1, dz, torch.zeros(6))) == pytest.approx(slow_progression(z1, dz))


def test_weights_that_underflow_as_printed_keep_their_ratio():
    z1, dz = normal(12, 1024), normal(12, 1024)
    nearest = torch.cdist(z1, z1).float().sort().values[:, 1:6]
    printed = torch.exp(-(nearest**2) / (2 * (nearest[:, -1:] - nearest[:, :1]) ** 2))
    assert (printed.sum(1) == 0).all()
    loss = ProgressionLoss()(z1.float(), dz.float())
    assert float(loss) == pytest.approx(slow_progression(z1, dz), abs=1e-4)


@pytest.mark.parametrize("z1", [torch.eye(4), torch.ones(4, 3)], ids=["equidistant", "identical"])
def test_a_sigma_of_zero_gives_equal_weights(z1):
    others = ~torch.eye(4, dtype=torch.bool)
    torch.testing.assert_close(adjacency(z1, others, 5), others / 3)


@pytest.mark.parametrize(("second", "loss"), [([2.0, 0], 0), ([0, 1.0], 1), ([-3.0, 0], 2)])
def test_two_pairs_are_each_others_neighbour(second, loss):
    assert float(ProgressionLoss()(torch.randn(2, 2), torch.tensor([[1.0, 0], second]))) == pytest.approx(
        loss
    )


def test_a_pair_alone_has_no_gradient():
    dz = torch.randn(1, 4, requires_grad=True)
    loss = ProgressionLoss()(torch.randn(1, 4), dz)
    loss.backward()
    assert (loss.item(), dz.grad.abs().sum().item()) == (1, 0)


def test_pairs_that_do_not_move_count_as_unaligned_and_have_no_gradient():
    dz = torch.zeros(8, 4)
    dz[0, 0] = 1
    dz.requires_grad_()
    loss = ProgressionLoss()(torch.randn(8, 4), dz)
    loss.backward()
    assert (loss.item(), dz.grad.abs().sum().item()) == (1, 0)


def test_the_progression_gradient_matches_finite_differences():
    z1, dz = normal(8, 3), normal(8, 3).requires_grad_()
    assert torch.autograd.gradcheck(lambda dz: ProgressionLoss()(z1, dz), dz)


@pytest.mark.parametrize("other_subjects_only", [True, False])
def test_the_total_weighs_the_terms_and_counts_a_scan_once_for_each_of_its_pairs(other_subjects_only):
    first, second = torch.tensor([0, 0, 1, 3, 5, 7]), torch.tensor([1, 2, 2, 4, 6, 8])
    subjects, interval, numbers = torch.tensor([0, 0, 0, 1, 2, 3]), 1 + torch.rand(6), torch.arange(6) + 9
    z, error = normal(9, 7), normal(9).abs()
    loss = LNELoss(
        proto_nce=ProtoNCELoss(),
        progression=ProgressionLoss(),
        lambda_proto=0.5,
        lambda_prog=3,
        other_subjects_only=other_subjects_only,
    )
    loss.clusterings = clusterings()
    dz = (z[second] - z[first]) / interval[:, None]
    expected = (
        float(error @ torch.tensor([2.0, 2, 2, 1, 1, 1, 1, 1, 1]).double()) / 6
        + 0.5 * slow_proto_nce(z[first], loss.clusterings, numbers, True)
        + 3 * slow_progression(z[first], dz, subjects=subjects if other_subjects_only else None)
    )
    total = loss(Encoded(z, error), Pairs(first, second, interval, subjects, numbers))
    assert float(total) == pytest.approx(expected)


def test_the_mean_cosine_leaves_out_a_subjects_own_pairs():
    dz, subjects = normal(9, 5), torch.tensor([4, 4, 4, 9, 1, 1, 7, 4, 9])
    across = [cosine(*dz[[i, j]].numpy()) for i in range(9) for j in range(9) if subjects[i] != subjects[j]]
    assert mean_cosine(dz, subjects) == pytest.approx(np.mean(across))


def test_the_spread_is_zero_only_for_a_collapse():
    assert relative_spread(torch.ones(3, 4)) == relative_spread(torch.zeros(3, 4)) == 0
    assert relative_spread(torch.tensor([[1.0], [-1.0]])) == 1
