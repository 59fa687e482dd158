"""`lne train`, and the parts that the bundle's train and evaluate configs are wired from."""

from .anatomy import AnatomyStage, can_learn_anatomy, checked_steps
from .augment import RandMoveTogether
from .handlers.clusters import ClusterHandler
from .handlers.evaluation import EvaluationHandler
from .handlers.log import MetricsLog
from .handlers.meter import LossMeter
from .handlers.run import RunHandler
from .job import train
from .method import method_defaults, method_parts, unused_settings
from .pairs import PairBatches, PairDataset, even_batches, prepare_pairs
from .scans import (
    BYTES_PER_VOLUME,
    GIB,
    STEP_BYTES_PER_SCAN,
    PairedScans,
    modality_in,
    scans_that_fit,
    size_in,
    voxel_ratio,
)
from .split import MIN_SUBJECTS, hold_out, unseen_by
from .summary import PAIRS_SHOWN, DivergedError

__all__ = [
    "BYTES_PER_VOLUME",
    "GIB",
    "MIN_SUBJECTS",
    "PAIRS_SHOWN",
    "STEP_BYTES_PER_SCAN",
    "AnatomyStage",
    "ClusterHandler",
    "DivergedError",
    "EvaluationHandler",
    "LossMeter",
    "MetricsLog",
    "PairBatches",
    "PairDataset",
    "PairedScans",
    "RandMoveTogether",
    "RunHandler",
    "can_learn_anatomy",
    "checked_steps",
    "even_batches",
    "hold_out",
    "method_defaults",
    "method_parts",
    "modality_in",
    "prepare_pairs",
    "scans_that_fit",
    "size_in",
    "train",
    "unseen_by",
    "unused_settings",
    "voxel_ratio",
]
