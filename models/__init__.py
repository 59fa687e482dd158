"""Networks, losses, clustering and sampling. Tensors in, tensors out."""

from .ageing.axis import MIN_SUBJECTS, Measures, ageing_axis
from .ageing.regions import all_log_shares, levels_of
from .autoencoder import Autoencoder, Encoded, LNELoss
from .clustering import Clustering, cluster, cluster_counts
from .encoding import SCANS_AT_ONCE, encode
from .head import Head, head_input
from .losses import ProgressionLoss, ProtoNCELoss, trajectory
from .measures import (
    mean_cosine,
    neighbour_distances,
    relative_spread,
    revised_variance_ratio,
    silhouette_coefficient,
)
from .methods import build_method, describe, method_names, settings_of
from .networks import LATENT_SHAPE, LATENT_SIZE, VOLUME_SHAPE, Decoder, Encoder
from .objective import Method, Objective, Pairs
from .precision import full_precision
from .sampler import ClusterBatchSampler, RandomBatchSampler

__all__ = [
    "LATENT_SHAPE",
    "LATENT_SIZE",
    "MIN_SUBJECTS",
    "SCANS_AT_ONCE",
    "VOLUME_SHAPE",
    "Autoencoder",
    "ClusterBatchSampler",
    "Clustering",
    "Decoder",
    "Encoded",
    "Encoder",
    "Head",
    "LNELoss",
    "Measures",
    "Method",
    "Objective",
    "Pairs",
    "ProgressionLoss",
    "ProtoNCELoss",
    "RandomBatchSampler",
    "ageing_axis",
    "all_log_shares",
    "build_method",
    "cluster",
    "cluster_counts",
    "describe",
    "encode",
    "full_precision",
    "head_input",
    "levels_of",
    "mean_cosine",
    "method_names",
    "neighbour_distances",
    "relative_spread",
    "revised_variance_ratio",
    "settings_of",
    "silhouette_coefficient",
    "trajectory",
]
