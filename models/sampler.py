"""Batches of pairs: the paper's, by cluster, and random ones."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch.utils.data import Sampler

from .clustering import Clustering


def _fitting(batch_size: int, pairs: int) -> int:
    if pairs < 1 or batch_size < 1:
        raise ValueError(f"pairs and batch_size must be positive, got {pairs} and {batch_size}")
    return min(batch_size, pairs)


class ClusterBatchSampler(Sampler[list[int]]):
    """Batches of pairs that lie close together, so that a pair's neighbours in its batch are real neighbours.

    For each batch: pick a clustering and a centroid, order the clusters by distance from it, and
    draw pairs from them in that order without replacement. Call `update` before each epoch.

    Args:
        pairs: how many there are. An epoch is `pairs // batch_size` batches; with fewer pairs than
            `batch_size` it is one batch of all of them.
    """

    def __init__(self, pairs: int, batch_size: int = 64) -> None:
        self.pairs = pairs
        self.batch_size = _fitting(batch_size, pairs)
        self._clusterings: list[tuple[np.ndarray, np.ndarray]] = []

    def update(self, clusterings: Sequence[Clustering], seed: int) -> None:
        """Set the clusters, and the seed that decides the batches."""
        if any(len(each.labels) != self.pairs for each in clusterings):
            raise ValueError(f"each clustering must label all {self.pairs} pairs")
        self._clusterings = [
            (each.centroids.cpu().numpy(), each.labels.cpu().numpy()) for each in clusterings
        ]
        self._rng = np.random.default_rng(seed)

    def __len__(self) -> int:
        return self.pairs // self.batch_size

    def __iter__(self) -> Iterator[list[int]]:
        if not self._clusterings:
            raise RuntimeError("the sampler has no clusters: call update() before the epoch starts")
        return iter([self._draw() for _ in range(len(self))])

    def _draw(self) -> list[int]:
        centroids, labels = self._clusterings[self._rng.integers(len(self._clusterings))]
        distances = np.linalg.norm(centroids - self._rng.choice(centroids), axis=1)
        order = np.lexsort((self._rng.random(self.pairs), labels, distances[labels]))
        return order[: self.batch_size].tolist()


class RandomBatchSampler(Sampler[list[int]]):
    """As many batches as `ClusterBatchSampler` gives, of pairs drawn without replacement."""

    def __init__(self, pairs: int, batch_size: int = 64) -> None:
        self.pairs = pairs
        self.batch_size = _fitting(batch_size, pairs)
        self._rng = np.random.default_rng(0)

    def update(self, clusterings: Sequence[Clustering], seed: int) -> None:
        """Set the seed that decides the batches. The clusters play no part."""
        self._rng = np.random.default_rng(seed)

    def __len__(self) -> int:
        return self.pairs // self.batch_size

    def __iter__(self) -> Iterator[list[int]]:
        order = self._rng.permutation(self.pairs)[: len(self) * self.batch_size]
        return iter(order.reshape(len(self), -1).tolist())
