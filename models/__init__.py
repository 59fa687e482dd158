"""Networks, losses, clustering and sampling. Tensors in, tensors out."""

from .clustering import Clustering, cluster, cluster_counts
from .lne import Autoencoder, Encoded, LNELoss, Pairs
from .losses import ProgressionLoss, ProtoNCELoss
from .networks import Decoder, Encoder
from .sampler import ClusterBatchSampler

__all__ = [
    "Autoencoder",
    "ClusterBatchSampler",
    "Clustering",
    "Decoder",
    "Encoded",
    "Encoder",
    "LNELoss",
    "Pairs",
    "ProgressionLoss",
    "ProtoNCELoss",
    "cluster",
    "cluster_counts",
]
