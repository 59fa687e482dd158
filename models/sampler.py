"""Batches of pairs: random ones, and the paper's, by cluster."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch.utils.data import Sampler

from .clustering import Clustering

LARGE_CLUSTER = 256
"""From a cluster of more pairs than this, a batch draws a subject's pairs together. Drawn one by one they
would seldom share a scan, and the larger a cohort is, the larger such clusters grow."""


class PairSampler(Sampler[list[int]]):
    """An epoch's batches, each a list of pair numbers. Call `update` before each epoch.

    Args:
        pairs: how many there are. An epoch is `pairs // batch_size` batches; with fewer pairs than
            `batch_size` it is one batch of all of them.
    """

    def __init__(self, pairs: int, batch_size: int = 64) -> None:
        if pairs < 1 or batch_size < 1:
            raise ValueError(f"pairs and batch_size must be positive, got {pairs} and {batch_size}")
        self.pairs = pairs
        self.batch_size = min(batch_size, pairs)
        self.update([], seed=0)

    def update(
        self, clusterings: Sequence[Clustering], seed: int, subjects: Sequence[int] | None = None
    ) -> None:
        """Set the epoch's clusters, and the seed that decides its batches.

        Args:
            subjects: the number of each pair's subject, which a `LARGE_CLUSTER` is drawn from by.
        """
        if any(len(clustering.labels) != self.pairs for clustering in clusterings):
            raise ValueError(f"each clustering must label all {self.pairs} pairs")
        self._clusterings = [clustering.to("cpu") for clustering in clusterings]
        self._rng = np.random.default_rng(seed)
        owners = range(self.pairs) if subjects is None else subjects
        _, firsts, places = np.unique(owners, return_index=True, return_inverse=True)
        self._first_of_subject = firsts[places]

    def __len__(self) -> int:
        return self.pairs // self.batch_size


class RandomBatchSampler(PairSampler):
    """Batches of pairs that are drawn without replacement. The clusters play no part."""

    def __iter__(self) -> Iterator[list[int]]:
        order = self._rng.permutation(self.pairs)[: len(self) * self.batch_size]
        return iter(order.reshape(len(self), -1).tolist())


class ClusterBatchSampler(PairSampler):
    """Batches of pairs that lie close together, so that a pair's neighbours in its batch are real neighbours.

    For each batch: pick a clustering and a centroid, order the clusters by distance from it, and
    draw pairs from them in that order without replacement. Call `update` before each epoch.

    Example:
        >>> import torch
        >>> from lne.models import cluster
        >>> z1 = torch.tensor([[1.0, 0.0], [0.0, 1.0], [1.0, 0.1], [0.1, 1.0]])
        >>> sampler = ClusterBatchSampler(pairs=4, batch_size=2)
        >>> sampler.update([cluster(z1, torch.arange(4), k=2, seed=0)], seed=0)
        >>> [set(batch) in ({0, 2}, {1, 3}) for batch in sampler]
        [True, True]
    """

    def __iter__(self) -> Iterator[list[int]]:
        if not self._clusterings:
            raise RuntimeError("the sampler has no clusters: call update() before the epoch starts")
        return iter([self._draw() for _ in range(len(self))])

    def _draw(self) -> list[int]:
        clustering = self._clusterings[self._rng.integers(len(self._clusterings))]
        centroids, labels = clustering.centroids.numpy(), clustering.labels.numpy()
        distances = np.linalg.norm(centroids - self._rng.choice(centroids), axis=1)
        lots, is_large = self._rng.random(self.pairs), np.bincount(labels)[labels] > LARGE_CLUSTER
        order = np.lexsort(
            (np.where(is_large, lots[self._first_of_subject], lots), labels, distances[labels])
        )
        return order[: self.batch_size].tolist()
