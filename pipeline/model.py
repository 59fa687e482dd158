"""A training run's folder, as those who use the model read it."""

import hashlib
import io
import json
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..models import Encoder
from ..preprocessing.recipe import MODALITIES
from .bundle.files import PACKAGED, STARTER
from .cohort import AnySource, Source
from .errors import RefusalError
from .folder import MANIFEST, read_manifest, replacing
from .preprocess.settings import modality_of

KIND = "a training run"
WEIGHTS = "models/model.pt"
HEADS = "models/heads.pt"
CHECKPOINT = "checkpoints/last.pt"
FINGERPRINTS = "fingerprints.json"


def fingerprint(volume: torch.Tensor) -> str:
    """Return a hash of a volume's voxels, which tells that a scan was seen but not whose it is."""
    return hashlib.sha256(volume.cpu().contiguous().numpy().data).hexdigest()[:32]


def write_tensors(content: Any, path: Path) -> None:
    """Through memory, so that a full disk is an OSError with its usual message."""
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with replacing(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def read_tensors(path: Path) -> dict[str, Any]:
    """Load what `torch.save` wrote, without running any code that the file may hold."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, OSError, EOFError, KeyError, IndexError, pickle.UnpicklingError) as error:
        raise RefusalError(
            f"{path} is missing or damaged. Restore it, or train in another folder."
        ) from error


def read_encoder(path: Path) -> Encoder:
    encoder = Encoder()
    encoder.load_state_dict(read_tensors(path))
    return encoder


class TrainedModel:
    """A finished run: its settings, the recipe that its input must have had, and the scans it saw."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(str(folder))
        if str(folder) == STARTER and not (self.folder / MANIFEST).exists():
            self.folder = PACKAGED
        manifest = read_manifest(self.folder, KIND)
        if manifest is None:
            raise RefusalError(
                f"{folder} has no {MANIFEST}. Name a folder that `lne train` wrote, a study's `model`, "
                f"or {STARTER}."
            )
        self.weights = self.folder / WEIGHTS
        if not self.weights.is_file():
            raise RefusalError(
                f"{folder} has no {WEIGHTS}: its training did not end. Run that command again."
            )
        try:
            self.has_axis = read_encoder(self.weights).axis.is_fitted
            self.fingerprints: dict[str, list[str]] = json.loads((self.folder / FINGERPRINTS).read_bytes())
        except (RuntimeError, TypeError, ValueError) as error:
            raise RefusalError(f"{folder} has a damaged {WEIGHTS} or {FINGERPRINTS}. Restore it.") from error
        self.settings: dict[str, Any] = manifest["settings"]
        self.recipe: str = self.settings["recipe"]
        self.modality = modality_of(self.recipe)

    def require_modality(self, modality: str) -> None:
        if modality != self.modality:
            raise RefusalError(
                f"The model is for {MODALITIES[self.modality]} (modality {self.modality}), and these are "
                f"{MODALITIES.get(modality, 'unknown')} ({modality}). Train a model on that modality."
            )

    def reading(self, source: AnySource) -> Source:
        """Return a source that is read in this model's modality. One that names another is refused."""
        if (source := Source.of(source)).modality != "t1w":
            self.require_modality(source.modality)
        return replace(source, modality=self.modality)

    def require_recipe(self, recipe: str) -> None:
        self.require_modality(modality_of(recipe))
        if recipe != self.recipe:
            raise RefusalError(
                f"The model was trained on volumes of the recipe {self.recipe!r}, and these have {recipe!r}. "
                "Preprocess them as the training data was; `lne embed` does that itself for raw scans."
            )
