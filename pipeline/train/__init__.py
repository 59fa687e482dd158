"""`lne train`, and the parts that the bundle's train and evaluate configs are wired from."""

from .augment import RandMoveTogether
from .clusters import ClusterHandler
from .evaluation import EvaluationHandler
from .job import train
from .log import MetricsLog
from .meter import LossMeter
from .method import method_parts
from .pairs import PairBatches, PairDataset, even_batches, prepare_pairs
from .run import RunHandler
from .scans import PairedScans, modality_in, scans_that_fit
from .split import hold_out, unseen_by

__all__ = [
    "ClusterHandler",
    "EvaluationHandler",
    "LossMeter",
    "MetricsLog",
    "PairBatches",
    "PairDataset",
    "PairedScans",
    "RandMoveTogether",
    "RunHandler",
    "even_batches",
    "hold_out",
    "method_parts",
    "modality_in",
    "prepare_pairs",
    "scans_that_fit",
    "train",
    "unseen_by",
]
