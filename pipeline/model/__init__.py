from .export import export
from .heads import COVERAGE, Field, Heads, Label, Linear, Number, Spread
from .model import CHECKPOINT, MODEL_KIND, TrainedModel, fingerprint, read_encoder, write_model
from .pace import NO_AXIS, faults_of, paces, typical_pace
from .predictions import pair_inputs, predictions
from .tensors import as_bytes, read_tensors, write_tensors

__all__ = [
    "CHECKPOINT",
    "COVERAGE",
    "MODEL_KIND",
    "NO_AXIS",
    "Field",
    "Heads",
    "Label",
    "Linear",
    "Number",
    "Spread",
    "TrainedModel",
    "as_bytes",
    "export",
    "faults_of",
    "fingerprint",
    "paces",
    "pair_inputs",
    "predictions",
    "read_encoder",
    "read_tensors",
    "typical_pace",
    "write_model",
    "write_tensors",
]
