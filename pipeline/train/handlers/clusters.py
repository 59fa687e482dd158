"""The start of an epoch: new clusters for the loss and the sampler, and the epoch's random numbers."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.transforms import Randomizable
from torch.optim.swa_utils import update_bn

from ....models import (
    ClusterBatchSampler,
    Clustering,
    Objective,
    PairSampler,
    cluster,
    cluster_counts,
    encode,
)
from ..pairs import PairDataset
from ..ranks import all_gather, on_first_rank, rank, world_size
from ..summary import require_informative

CALIBRATION_SCANS = 32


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
        sampler: PairSampler,
        loss: Objective,
        subjects_per_cluster: Sequence[float],
        seed: int,
    ) -> None:
        if sampler.batch_size < 2:
            raise ValueError("batch_size must be 2 or more, or a pair has no neighbour")
        self.network, self.pairs, self.sampler, self.loss, self.seed = network, pairs, sampler, loss, seed
        self.first_scans, self.scan_of_pair = np.unique([p.first for p in pairs.pairs], return_inverse=True)
        self.counts = cluster_counts(len(pairs.subjects), subjects_per_cluster)

    def attach(self, engine: Engine) -> None:
        """Run at the start of each of this trainer's epochs."""
        engine.add_event_handler(Events.EPOCH_STARTED, self)

    def __call__(self, engine: Engine) -> None:
        rng = np.random.default_rng([self.seed, engine.state.epoch])
        device = next(self.network.parameters()).device
        if engine.state.epoch == 1:
            # New batch norms have no running statistics, and would give other z than training will see.
            sample = rng.permutation(self.first_scans)[:CALIBRATION_SCANS]
            update_bn([self.pairs.volumes(sample)], self.network.encoder, device)
        needs_clusters = self.loss.needs_clusters or isinstance(self.sampler, ClusterBatchSampler)
        clusterings = self._cluster(engine, rng) if needs_clusters else []
        self.loss.clusterings = [clustering.to(device) for clustering in clusterings]
        self.sampler.update(clusterings, _seed(rng), [pair.subject for pair in self.pairs.pairs])
        if isinstance(self.pairs.transform, Randomizable):
            self.pairs.transform.set_random_state(_seed(rng))
        torch.manual_seed(_seed(rng))

    def _cluster(self, engine: Engine, rng: np.random.Generator) -> list[Clustering]:
        start = time.perf_counter()
        share = np.array_split(self.first_scans, world_size())[rank()]
        z = torch.cat(all_gather(encode(self.network.encoder, self.pairs.volumes, share)))
        require_informative(z)
        encoded = time.perf_counter()
        subjects = torch.tensor([pair.subject for pair in self.pairs.pairs])
        scan_of_pair, seeds = torch.from_numpy(self.scan_of_pair), [_seed(rng) for _ in self.counts]
        clusterings = on_first_rank(
            lambda: [
                cluster(z, scan_of_pair, k, seed=seed, unit_length=self.loss.unit_length, subjects=subjects)
                for k, seed in zip(self.counts, seeds, strict=True)
            ]
        )
        engine.state.metrics["encode_seconds"] = encoded - start
        engine.state.metrics["kmeans_seconds"] = time.perf_counter() - encoded
        return clusterings


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))
