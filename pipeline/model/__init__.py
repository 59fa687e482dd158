"""`Model`, and the `Embeddings` and `Predictions` that it makes."""

from ..store import MODEL_KIND
from .architecture import TRUSTED, network_from_config, safe_name, trust_mark
from .change import sound_changes, subject_changes
from .change_rows import change_table
from .drivers import pace_by_region
from .embeddings import Embeddings, pair_inputs
from .heads import COVERAGE, Field, Heads, Label, Linear, Number, Spread, class_probabilities
from .model import CHECKPOINT, Model, TrainedModel, read_encoder
from .pace import NO_AXIS, REASONS, paces, sound_pairs, typical_pace
from .portable import export
from .predictions import Predictions
from .scanner import appearances
from .tensors import as_bytes, read_tensors, write_tensors

__all__ = [
    "CHECKPOINT",
    "COVERAGE",
    "MODEL_KIND",
    "NO_AXIS",
    "REASONS",
    "TRUSTED",
    "Embeddings",
    "Field",
    "Heads",
    "Label",
    "Linear",
    "Model",
    "Number",
    "Predictions",
    "Spread",
    "TrainedModel",
    "appearances",
    "as_bytes",
    "change_table",
    "class_probabilities",
    "export",
    "network_from_config",
    "pace_by_region",
    "paces",
    "pair_inputs",
    "read_encoder",
    "read_tensors",
    "safe_name",
    "sound_changes",
    "sound_pairs",
    "subject_changes",
    "trust_mark",
    "typical_pace",
    "write_tensors",
]
