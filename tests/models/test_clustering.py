import math

import numpy as np
import pytest
import torch

from lne.models import ClusterBatchSampler, Clustering, cluster, cluster_counts


@pytest.mark.parametrize(("subjects", "counts"), [(600, [120, 60, 30]), (39, [7, 3, 2]), (2, [2, 2, 2])])
def test_counts_are_the_papers_and_never_under_two(subjects, counts):
    assert cluster_counts(subjects, [5, 10, 20]) == counts


@pytest.mark.parametrize("seed", range(3))
def test_centroids_and_concentration_match_loops_over_every_pair(seed):
    z, scan_of_pair = torch.randn(40, 3), torch.cat([torch.arange(40), torch.randint(40, (30,))])
    centroids, phi, labels = cluster(z, scan_of_pair, 3, seed=seed, unit_length=False)
    z1 = z[scan_of_pair].numpy()
    for label in range(3):
        members = z1[labels.numpy() == label]
        distances = sum(math.dist(member, members.mean(0)) for member in members)
        np.testing.assert_allclose(centroids[label], members.mean(0), atol=1e-6)
        assert float(phi[label]) == pytest.approx(distances / len(members) / math.log(len(members) + 10))
    assert torch.equal(torch.cdist(z[scan_of_pair], centroids).argmin(1), labels)


@pytest.mark.parametrize("pairs_of_the_outlier", [1, 3])
def test_a_cluster_at_one_point_takes_the_largest_concentration(pairs_of_the_outlier):
    z = torch.tensor([[0.0], [1], [2], [1000.1]])
    found = cluster(z, torch.tensor([0, 1, 2] + [3] * pairs_of_the_outlier), 2, seed=0, unit_length=False)
    assert found.concentration.tolist() == pytest.approx([2 / 3 / math.log(13)] * 2)


@pytest.mark.parametrize(("last_subject", "distance"), [(3, 2 / 3 / math.log(13)), (4, 0.125 / math.log(12))])
def test_so_does_a_cluster_of_one_subjects_visits_but_not_of_two_subjects(last_subject, distance):
    z, subjects = torch.tensor([[0.0], [1], [2], [1000], [1000.25]]), torch.tensor([0, 1, 2, 3, last_subject])
    found = cluster(z, torch.arange(5), 2, seed=0, unit_length=False, subjects=subjects)
    assert float(found.concentration[found.labels[-1]]) == pytest.approx(distance)


def test_more_clusters_than_distinct_points_gives_one_for_each():
    z = torch.eye(3).repeat(2, 1)
    found = cluster(z, torch.arange(6), 10, seed=0)
    assert found.concentration.tolist() == pytest.approx([0.2] * 3)
    torch.testing.assert_close(found.centroids[found.labels], z)


def test_on_unit_vectors_the_concentration_is_clamped_and_has_a_fixed_mean():
    z, pairs = torch.randn(200, 3) * torch.rand(200, 1), torch.arange(200)
    printed = cluster(torch.nn.functional.normalize(z), pairs, 20, seed=0, unit_length=False)
    clamped = printed.concentration.numpy().clip(*np.percentile(printed.concentration, [10, 90]))
    np.testing.assert_allclose(
        cluster(z, pairs, 20, seed=0).concentration, 0.2 * clamped / clamped.mean(), 1e-5
    )


def line(positions, sizes):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    return Clustering(
        torch.tensor(positions)[:, None], torch.ones(len(sizes)), labels[torch.randperm(len(labels))]
    )


def test_a_batch_takes_whole_clusters_by_distance_and_part_of_the_last():
    found = line([0.0, 1, 3, 10], [4, 3, 5, 9])
    sampler, makeups, seen = ClusterBatchSampler(21, 8), set(), set()
    for seed in range(40):
        sampler.update([found], seed)
        batches = list(sampler)
        assert [len(set(batch)) for batch in batches] == [8] * len(sampler) == [8, 8]
        makeups |= {tuple(found.labels[batch].bincount(minlength=4).tolist()) for batch in batches}
        seen.update(*batches)
    assert makeups == {(4, 3, 1, 0), (0, 3, 5, 0), (0, 0, 0, 8)}
    assert seen == set(range(21))


def test_a_large_cluster_is_drawn_from_by_subject_and_a_small_one_by_pair():
    def batches(pairs, subjects):
        sampler = ClusterBatchSampler(pairs, 12)
        sampler.update([line([0.0], [pairs])], 0, subjects)
        return list(sampler)

    large = batches(600, np.arange(600) // 6)
    assert {len({pair // 6 for pair in batch}) for batch in large} == {2}
    assert len({pair for batch in large for pair in batch}) > 300
    assert batches(120, np.arange(120) // 6) == batches(120, None)


def test_every_clustering_is_drawn_from_and_the_seed_decides():
    both = [line([0.0, 1], [20, 20]), line([0.0, 1], [20, 20])]
    sampler, epochs = ClusterBatchSampler(40, 20), []
    for seed in [*range(10), 0]:
        sampler.update(both, seed)
        epochs.append(list(sampler))
    assert epochs[0] == epochs[-1]
    assert len({frozenset(batch) for epoch in epochs for batch in epoch}) == 4


def test_fewer_pairs_than_a_batch_are_one_batch():
    sampler = ClusterBatchSampler(5, 64)
    sampler.update([line([0.0, 1], [2, 3])], 0)
    assert [sorted(batch) for batch in sampler] == [[0, 1, 2, 3, 4]]


def test_sampling_before_clustering_is_an_error():
    with pytest.raises(RuntimeError, match="update"):
        iter(ClusterBatchSampler(5))
