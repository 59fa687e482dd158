"""The start of an epoch: new clusters for the loss and the sampler, and the epoch's random numbers."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.transforms import Randomizable
from torch.optim.swa_utils import update_bn

from ...models import (
    ClusterBatchSampler,
    Clustering,
    Encoder,
    Objective,
    RandomBatchSampler,
    cluster,
    cluster_counts,
    encode,
    relative_spread,
)
from ..errors import RefusalError
from .pairs import PairDataset
from .ranks import from_all, from_first, rank, ranks

CALIBRATION_SCANS = 32
MIN_SPREAD = 1e-4


def encode_scans(encoder: Encoder, pairs: PairDataset, scans: Sequence[int]) -> torch.Tensor:
    """Return z (N, 1024) of these scans of a dataset, without augmentation."""
    return encode(encoder, lambda rows: torch.stack(pairs.read(rows.tolist())), scans)


def require_informative(z: torch.Tensor) -> None:
    if not z.isfinite().all():
        raise RefusalError(
            "Training diverged: z is not finite. Train in a new folder with a lower learning_rate."
        )
    if relative_spread(z) < MIN_SPREAD:
        raise RefusalError(
            "The embedding collapsed: every scan has the same z. Check that the scans differ, "
            "or train in a new folder with a lower learning_rate or weight_decay."
        )


class ClusterHandler:
    """Run k-means on every pair's z1 before each epoch, if the loss or the sampler needs it.

    All of an epoch's randomness follows from the seed and the epoch's number, so a resumed run
    repeats an uninterrupted one.
    """

    def __init__(
        self,
        *,
        network: Any,
        pairs: PairDataset,
        sampler: ClusterBatchSampler | RandomBatchSampler,
        loss: Objective,
        subjects_per_cluster: Sequence[float],
        seed: int,
    ) -> None:
        if sampler.batch_size < 2:
            raise ValueError("batch_size must be 2 or more, or a pair has no neighbour")
        self.network = network
        self.pairs = pairs
        self.sampler = sampler
        self.loss = loss
        self.counts = cluster_counts(len(pairs.subjects), subjects_per_cluster)
        self.seed = seed

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self)

    def __call__(self, engine: Engine) -> None:
        rng = np.random.default_rng([self.seed, engine.state.epoch])
        device = next(self.network.parameters()).device
        scans, scan_of_pair = torch.tensor([pair.first for pair in self.pairs.pairs]).unique(
            return_inverse=True
        )
        if engine.state.epoch == 1:
            # New batch norms have no running statistics, and would give other z than training will see.
            sample = rng.permutation(scans.numpy())[:CALIBRATION_SCANS].tolist()
            update_bn([torch.stack(self.pairs.read(sample))], self.network.encoder, device)
        found: list[Clustering] = []
        if self.loss.needs_clusters or isinstance(self.sampler, ClusterBatchSampler):
            found = self._cluster(engine, scans.tolist(), scan_of_pair, rng)
        self.loss.clusterings = [each.to(device) for each in found]
        self.sampler.update(found, _seed(rng))
        if isinstance(self.pairs.transform, Randomizable):
            self.pairs.transform.set_random_state(_seed(rng))
        torch.manual_seed(_seed(rng))

    def _cluster(
        self, engine: Engine, scans: list[int], scan_of_pair: torch.Tensor, rng: np.random.Generator
    ) -> list[Clustering]:
        start = time.perf_counter()
        own = np.array_split(scans, ranks())[rank()].tolist()
        z = torch.cat(from_all(encode_scans(self.network.encoder, self.pairs, own)))
        require_informative(z)
        encoded = time.perf_counter()
        subjects = torch.tensor([pair.subject for pair in self.pairs.pairs])
        seeds, options = [_seed(rng) for _ in self.counts], {"unit_length": self.loss.unit_length}
        found = from_first(
            lambda: [
                cluster(z, scan_of_pair, k, seed=seed, subjects=subjects, **options)
                for k, seed in zip(self.counts, seeds, strict=True)
            ]
        )
        engine.state.metrics |= {
            "encode_seconds": encoded - start,
            "kmeans_seconds": time.perf_counter() - encoded,
        }
        return found


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))
