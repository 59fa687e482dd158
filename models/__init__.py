"""Networks, losses, clustering and sampling. Tensors in, tensors out."""

from .clustering import Clustering, cluster, cluster_counts
from .lne import Autoencoder, Encoded, LNELoss
from .losses import ProgressionLoss, ProtoNCELoss
from .networks import Decoder, Encoder
from .objective import Method, Objective, Pairs
from .sampler import ClusterBatchSampler, RandomBatchSampler

__all__ = [
    "Autoencoder",
    "ClusterBatchSampler",
    "Clustering",
    "Decoder",
    "Encoded",
    "Encoder",
    "LNELoss",
    "Method",
    "Objective",
    "Pairs",
    "ProgressionLoss",
    "ProtoNCELoss",
    "RandomBatchSampler",
    "cluster",
    "cluster_counts",
]
