"""Networks, losses, clustering and sampling. Tensors in, tensors out."""

from .ageing.axis import MIN_SUBJECTS, RIDGE, Measures, ageing_axis
from .ageing.regions import intensity_levels, regional_histograms
from .anatomy.learning import NEW_HEADS, learn_anatomy
from .anatomy.network import FEATURE_SHAPE, TissueNetwork
from .anatomy.tissue import Anatomy, anatomy_of, signal_of
from .autoencoder import Autoencoder, Encoded, LNELoss
from .clustering import Clustering, cluster, cluster_counts, cluster_pairs
from .encoding import encode
from .head import Head, head_input
from .losses import ProgressionLoss, ProtoNCELoss, trajectory
from .methods import ADDITIONS, build_method, describe, method_names, settings_of
from .metrics import (
    mean_cosine,
    neighbour_distances,
    relative_spread,
    revised_variance_ratio,
    silhouette_coefficient,
)
from .networks import LATENT_SHAPE, LATENT_SIZE, TISSUE_WEIGHTS, VOLUME_SHAPE, Decoder, Encoder
from .objective import Method, Objective, Pairs
from .precision import full_precision
from .sampler import ClusterBatchSampler, PairSampler, RandomBatchSampler

__all__ = [
    "ADDITIONS",
    "FEATURE_SHAPE",
    "LATENT_SHAPE",
    "LATENT_SIZE",
    "MIN_SUBJECTS",
    "NEW_HEADS",
    "RIDGE",
    "TISSUE_WEIGHTS",
    "VOLUME_SHAPE",
    "Anatomy",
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
    "PairSampler",
    "Pairs",
    "ProgressionLoss",
    "ProtoNCELoss",
    "RandomBatchSampler",
    "TissueNetwork",
    "ageing_axis",
    "anatomy_of",
    "build_method",
    "cluster",
    "cluster_counts",
    "cluster_pairs",
    "describe",
    "encode",
    "full_precision",
    "head_input",
    "intensity_levels",
    "learn_anatomy",
    "mean_cosine",
    "method_names",
    "neighbour_distances",
    "regional_histograms",
    "relative_spread",
    "revised_variance_ratio",
    "settings_of",
    "signal_of",
    "silhouette_coefficient",
    "trajectory",
]
