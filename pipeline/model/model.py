"""A training run's folder, as those who use the model read it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from ...bundles import PACKAGED
from ...models import Encoder
from ...preprocessing import MODALITIES
from ..bundle import FINGERPRINTS, HEADS, LICENCE, STARTER, WEIGHTS
from ..cohort import AnySource, Source, pairs_of
from ..dataset import modality_of
from ..errors import RefusalError
from ..store import FORMAT_VERSION, MANIFEST, as_json, digest, file_digest, read_manifest, write_files
from .heads import Heads
from .tensors import read_tensors

MODEL_KIND = "a training run"
CHECKPOINT = "checkpoints/last.pt"
CHECKED = (WEIGHTS, HEADS, FINGERPRINTS)
"""The files whose digests a model's manifest holds, beside that of its own other entries."""


def fingerprint(volume: torch.Tensor) -> str:
    """Return a hash of a volume's voxels, which tells that a scan was seen but not whose it is."""
    return hashlib.sha256(volume.cpu().contiguous().numpy().data).hexdigest()[:32]


def read_encoder(path: Path) -> Encoder:
    encoder = Encoder()
    encoder.load_state_dict(read_tensors(path))
    return encoder


def write_model(folder: Path, files: Mapping[str, bytes], manifest: Mapping[str, Any]) -> None:
    """Write a model's `files`, then the manifest with their digests."""
    entries = {"kind": MODEL_KIND, **manifest, "format": FORMAT_VERSION}
    entries.pop("digests", None)
    digests = {name: hashlib.sha256(files[name]).hexdigest() if name in files else "" for name in CHECKED}
    entries["digests"] = digests | {MANIFEST: digest(entries)}
    write_files(folder, {**files, MANIFEST: as_json(entries)})


def _require_whole(folder: Path, manifest: dict[str, Any]) -> None:
    """Refuse a model that is not as it was written. Format 1 has only its archives' own checksums."""
    entries = dict(manifest)
    stored = entries.pop("digests", None)
    if not (folder / WEIGHTS).is_file() or (stored is None and manifest["format"] > 1):
        raise RefusalError(f"{folder} has no finished {WEIGHTS}: its training did not end. Run it again.")
    found = {name: file_digest(folder / name) for name in CHECKED} | {MANIFEST: digest(entries)}
    stored = found if stored is None else stored
    changed = [name for name in found if not isinstance(stored, dict) or stored.get(name) != found[name]]
    if not isinstance(manifest["settings"].get("recipe"), str):
        changed.append(MANIFEST)
    if changed:
        raise RefusalError(
            f"{folder / changed[-1]} is damaged, missing or was edited. Restore it, or run the command that "
            "made the model again."
        )


class TrainedModel:
    """A finished run, a study's model or the starter, checked against its digests.

    Attributes:
        recipe: how its input must have been preprocessed.
        fingerprints: hashes of the scans that it saw, by what they were used for.
        heads: None for a training run.
        year: how far z0 moves in a typical year, or None if it has no ageing axis.
        is_simulated: it learned from simulated follow-up, or started from a model that did.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(str(folder))
        if str(folder) == STARTER and not (self.folder / MANIFEST).exists():
            self.folder = PACKAGED
        manifest = read_manifest(self.folder, MODEL_KIND)
        if manifest is None:
            raise RefusalError(
                f"{folder} has no {MANIFEST}. Name a folder that `lne train` wrote, a study's `model`, "
                f"or {STARTER}."
            )
        _require_whole(self.folder, manifest)
        self.manifest, self.weights = manifest, self.folder / WEIGHTS
        try:
            has_axis = read_encoder(self.weights).axis.is_fitted
            seen = json.loads((self.folder / FINGERPRINTS).read_bytes())
            self.fingerprints = {use: [*map(str, seen[use])] for use in {"training": [], **seen}}
        except (RuntimeError, TypeError, ValueError, KeyError) as error:
            raise RefusalError(f"{folder} has a damaged {WEIGHTS} or {FINGERPRINTS}. Restore it.") from error
        self.settings: dict[str, Any] = manifest["settings"]
        self.recipe: str = self.settings["recipe"]
        self.modality = modality_of(self.recipe)
        self.heads = Heads.read(self.folder / HEADS) if (self.folder / HEADS).exists() else None
        self.year = self.heads.year if self.heads else 1.0 if has_axis else None
        self.is_simulated = bool(manifest.get("simulated") or (self.heads and self.heads.is_simulated))

    def pairs_of(self, scans: pd.DataFrame) -> pd.DataFrame:
        """Return the pairs of a canonical table by the rules that this model was trained with."""
        # Format 1 has them only among the settings, where they may be a config's expressions.
        given = self.manifest.get("pair_rules", self.settings)
        names = ("min_interval_days", "across_scanners")
        rules: dict[str, Any] = {
            name: given[name] for name in names if isinstance(given.get(name), int | float)
        }
        return pairs_of(scans, **rules)

    def terms(self) -> dict[str, bytes]:
        """Return the licence of the weights by its file's name, if any. It binds models made from them."""
        return {LICENCE: path.read_bytes()} if (path := self.folder / LICENCE).is_file() else {}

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
