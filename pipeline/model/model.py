"""`Model`: a training run, a study's model or the starter, with its one reader and its one writer."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from ...bundles import PACKAGED
from ...models import Decoder, Encoder, encode
from ...preprocessing import Modality, UnusableScanError
from ..bundle import (
    DECODER,
    FINGERPRINTS,
    HEADS,
    LICENCE,
    METADATA,
    STARTER,
    WEIGHTS,
    check_device,
    with_encoder,
)
from ..cohort import DIGEST_COLUMNS, AnySource, Source, pairs_of
from ..dataset import HASHES, VolumeSet, VolumeSettings, fingerprint, modality_of, repeatable_settings
from ..errors import RefusalError
from ..runtime import logger, tracked
from ..store import (
    FORMAT_VERSION,
    MANIFEST,
    MODEL_KIND,
    as_json,
    digest,
    file_digest,
    read_manifest,
    upgraded_weights,
    write_files,
)
from .architecture import build_encoder
from .embeddings import Embeddings
from .heads import Heads
from .noise import position_noise
from .predictions import Predictions
from .tensors import read_tensors
from .visits import Numbers, Visits, volumes_of

CHECKPOINT = "checkpoints/last.pt"
CHECKED = (WEIGHTS, HEADS, DECODER, FINGERPRINTS)
"""The files whose digests a model's manifest holds, beside that of its own other entries."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An encoder, with all that is needed to use it rightly.

    Attributes:
        state: the bytes of `models/model.pt`.
        manifest: the entries of `lne.json`: `settings`, `pair_rules`, `epochs` and so on.
        fingerprints: hashes of the scans that it saw, by what they were used for.
        heads: None for a training run, which can embed but not predict.
        licence: the bytes of `models/LICENSE`, if the weights have terms. They bind models made from them.
        folder: where it was loaded from.
        device: where it embeds. None is the first GPU if there is one, and else the CPU.
        decoder_state: the bytes of `models/decoder.pt`, which the starter has in place of a checkpoint.

    Example:
        >>> model = Model.load("starter")
        >>> model.recipe
        'lne t1w v2 fast subject'
        >>> model.encoder(torch.zeros(1, 1, 64, 64, 64)).shape
        torch.Size([1, 1024])
    """

    state: bytes
    manifest: Mapping[str, Any]
    fingerprints: Mapping[str, list[str]]
    heads: Heads | None = None
    licence: bytes | None = None
    folder: Path = field(default_factory=Path)
    device: str | torch.device | None = None
    decoder_state: bytes | None = None

    @staticmethod
    def load(folder: "str | Path | Model", device: str | torch.device | None = None) -> "Model":
        """Read a model's folder, or `"starter"`, and check it. No code of the model's runs.

        Raises:
            RefusalError: the folder holds no finished model, or its files are not as they were written.
        """
        if device is not None:
            check_device(device)
        if isinstance(folder, Model):
            return folder if device is None else replace(folder, device=device)
        path = Path(str(folder))
        if str(folder) == STARTER and not (path / MANIFEST).exists():
            path = PACKAGED
        if (manifest := read_manifest(path, MODEL_KIND)) is None:
            raise RefusalError(
                f"{folder} has no {MANIFEST}. Name a folder that `lne train` wrote, a study's `model`, "
                f"or {STARTER}."
            )
        _require_whole(path, manifest)
        heads = Heads.read(path / HEADS) if (path / HEADS).exists() else None
        licence, decoder = (
            (path / name).read_bytes() if (path / name).is_file() else None for name in (LICENCE, DECODER)
        )
        try:
            seen = json.loads((path / FINGERPRINTS).read_bytes())
            fingerprints = {use: [*map(str, seen[use])] for use in {"training": [], **seen}}
            state = (path / WEIGHTS).read_bytes()
            model = Model(state, manifest, fingerprints, heads, licence, path, device, decoder)
            model.encoder  # noqa: B018  Weights that do not load are refused now, not midway through a job.
        except ImportError as error:
            raise RefusalError(
                f"The network of {folder} needs a package that is not installed: {error}"
            ) from error
        except (RuntimeError, TypeError, ValueError, KeyError, AttributeError) as error:
            raise RefusalError(f"{folder} has a damaged {WEIGHTS} or {FINGERPRINTS}. Restore it.") from error
        return model

    def save(self, folder: Path, others: Mapping[str, bytes] | None = None) -> None:
        """Write the model and any `others` files, then the manifest. Old files stay until all are written."""
        own = {
            WEIGHTS: self.state,
            HEADS: self.heads and self.heads.as_bytes(),
            DECODER: self.decoder_state,
            LICENCE: self.licence,
            FINGERPRINTS: as_json(self.fingerprints),
        }
        if others and METADATA in others and "encoder" in self.manifest:
            others = with_encoder(others, self.manifest["encoder"], self.encoder.latent_size)
        files = {**(others or {}), **{name: content for name, content in own.items() if content}}
        entries = {"kind": MODEL_KIND, **self.manifest, "format": FORMAT_VERSION}
        entries.pop("digests", None)
        digests = {name: hashlib.sha256(files[name]).hexdigest() if name in files else "" for name in CHECKED}
        entries["digests"] = digests | {MANIFEST: digest(entries)}
        write_files(folder, files | {MANIFEST: as_json(entries)})
        for name in {HEADS, DECODER} - files.keys():
            (folder / name).unlink(missing_ok=True)

    @cached_property
    def encoder(self) -> Encoder:
        """The network, on the CPU and in evaluation mode: volumes (B, 1, N, N, N) to z (B, D)."""
        return read_encoder(self.weights, self.state, self.manifest.get("encoder")).eval()

    @cached_property
    def decoder(self) -> Decoder | None:
        """The network from `encoder.axis.undo(z)` back to volumes, or None if the method has none."""
        if self.decoder_state is not None:
            weights = read_tensors(self.folder / DECODER, self.decoder_state)
        else:
            state = read_tensors(path)["network"] if (path := self.folder / CHECKPOINT).exists() else {}
            weights = {
                name.removeprefix("decoder."): state[name] for name in state if name.startswith("decoder.")
            }
        if not weights:
            return None
        decoder = Decoder(self.encoder)
        decoder.load_state_dict(weights)
        return decoder.eval()

    @property
    def anatomy_steps(self) -> int:
        """For how many steps the encoder learned to ignore the scanner."""
        return self.manifest.get("anatomy_steps", 0)

    @property
    def weights(self) -> Path:
        """The path of the encoder's state dict."""
        return self.folder / WEIGHTS

    @property
    def digest(self) -> str:
        """The SHA-256 of the weights."""
        return hashlib.sha256(self.state).hexdigest()

    @property
    def settings(self) -> dict[str, Any]:
        """The ids of the train config that decided the weights."""
        return self.manifest["settings"]

    @property
    def recipe(self) -> str:
        """How the model's input must have been preprocessed."""
        return self.settings["recipe"]

    @property
    def modality(self) -> Modality:
        """The kind of scan that the model is for."""
        return modality_of(self.recipe)

    @property
    def year(self) -> float | None:
        """How far z0 moves in a typical year, or None if the encoder has no ageing axis."""
        if self.heads is not None:
            return self.heads.year
        return 1.0 if self.encoder.axis.is_fitted else None

    @property
    def is_simulated(self) -> bool:
        """Whether it learned from simulated follow-up, or started from a model that did."""
        return bool(self.manifest.get("simulated") or (self.heads and self.heads.is_simulated))

    def require_modality(self, modality: Modality) -> None:
        """Refuse scans of another modality."""
        if modality != self.modality:
            raise RefusalError(
                f"The model is for {self.modality.plural} (modality {self.modality}), and these are "
                f"{modality.plural} ({modality}). Train a model on that modality."
            )

    def require_recipe(self, recipe: str) -> None:
        """Refuse volumes that were not preprocessed as the training data was."""
        self.require_modality(modality_of(recipe))
        if recipe != self.recipe:
            raise RefusalError(
                f"The model was trained on volumes of the recipe {self.recipe!r}, and these have {recipe!r}. "
                "Preprocess them as the training data was; `lne embed` does that itself for raw scans."
            )

    def require_heads(self) -> Heads:
        """Return the heads, or refuse a model that has none."""
        if self.heads is None:
            raise RefusalError(
                f"{self.folder} has no heads, so it can embed but not predict. Name the folder `model` of a "
                "study, or starter. `lne study --pretrained` fits heads to a training run."
            )
        return self.heads

    def preprocessing(self) -> VolumeSettings:
        """Return the settings that turn raw scans into this model's input. Refuse if there are none."""
        if (settings := repeatable_settings(self.recipe)) is None:
            raise RefusalError(
                f"The model was trained on volumes of the recipe {self.recipe!r}, which this lne cannot "
                "repeat on raw scans. Give the command volumes from `lne preprocess` of the same version and "
                "options."
            )
        return settings

    def in_own_modality(self, source: AnySource) -> Source:
        """Return a source that is read in this model's modality. One that names another is refused."""
        if (source := Source.of(source)).modality != Source.modality:
            self.require_modality(source.scan_kind)
        return replace(source, modality=self.modality.name)

    def was_trained_on(self, people: pd.DataFrame) -> pd.Series:
        """Tell, for each row of `people_of`, whether the encoder was trained on any scan of that person."""
        seen = people[HASHES].isin(self.fingerprints["training"]).any(axis=1)
        return seen.groupby(people.person).transform("any")

    def embed(self, visits: Visits) -> pd.DataFrame:
        """Return the rows of `embeddings.csv` for one subject's raw scans, in their order.

        Args:
            visits: (1, X, Y, Z) `MetaTensor`s, as `read_scan` gives them. They are preprocessed together.

        Raises:
            UnusableScanError: a scan failed.
        """
        volumes = volumes_of(visits, self.preprocessing())
        for scan in volumes.qc[volumes.qc.status != "ok"].itertuples():
            if scan.status == "failed":
                raise UnusableScanError(f"visit {scan.session}: {scan.reason}")
            logger.warning(f"Visit {scan.session} is flagged: {scan.reason}")
        return self.embed_volumes(volumes).table

    def predict(self, visits: Visits, days: Numbers = None, age: Numbers = None) -> pd.DataFrame:
        """Return the rows of `predictions.csv` for one subject's raw scans. A failed scan's has no numbers.

        Args:
            visits: as for `embed`.
            days: when each was taken, counted from any day. Without them there is no pace.
            age: the true age in years at the earliest visit, or at each.
        """
        heads = self.require_heads()
        volumes = volumes_of(visits, self.preprocessing(), days, age, with_change=True)
        return Predictions.of(heads, self.embed_volumes(volumes)).table.round(4)

    def embed_volumes(self, volumes: VolumeSet) -> Embeddings:
        """Encode every volume."""
        self.require_recipe(volumes.recipe)
        prints: list[str] = []
        progress = iter(tracked(range(len(volumes.scans)), len(volumes.scans), "Embedding"))

        def read(rows: np.ndarray) -> torch.Tensor:
            images = volumes.read(rows)
            prints.extend(fingerprint(image) for image, _ in zip(images, progress, strict=False))
            return images

        device = torch.device(self.device or ("cuda" if torch.cuda.is_available() else "cpu"))
        encoder = self.encoder if device.type == "cpu" else deepcopy(self.encoder).to(device)
        z = encode(encoder, read, range(len(volumes.scans)))
        next(progress, None)
        return self.embeddings_from(volumes, z.numpy(), prints)

    def embeddings_from(self, volumes: VolumeSet, z: np.ndarray, prints: Sequence[str]) -> Embeddings:
        """Return the embeddings of volumes that have been encoded, given each one's z and `fingerprint`."""
        if not np.isfinite(z).all():
            raise RefusalError(
                "The model gives z that are not finite. Its weights are damaged: train it again."
            )
        uses = {scan: use for use, scans in self.fingerprints.items() for scan in scans}
        # A raw scan gives another volume on another processor, or when it is aligned with other visits.
        hashes = zip(prints, volumes.scans.filter(DIGEST_COLUMNS).to_numpy(), strict=True)
        used_for = [next((uses[each] for each in (own, *raw) if each in uses), "") for own, raw in hashes]
        pairs = pairs_of(volumes.scans, **self.manifest["pair_rules"])
        age_head = self.heads.age if self.heads else None
        return Embeddings(volumes, z, used_for, pairs, self.year, self.encoder, age_head)

    def position_noise(self, volumes: VolumeSet) -> np.ndarray:
        """Return each scan's standard error in z0, or NaN for a subject's only scan."""
        return position_noise(self.encoder, volumes)


TrainedModel = Model.load
"""The name by which the configs in stored runs load a model."""


def read_encoder(
    path: Path, content: bytes | None = None, description: Mapping[str, Any] | None = None
) -> Encoder:
    """Return an encoder with the weights in `path`, or in its `content` if that has been read.

    `description` has `build_encoder`'s arguments. Without one, it is the paper's encoder for 64³ volumes.
    """
    encoder = build_encoder(**(description or {}))
    encoder.load_state_dict(upgraded_weights(read_tensors(path, content), encoder.state_dict()))
    return encoder


def _require_whole(folder: Path, manifest: dict[str, Any]) -> None:
    """Refuse a model that is not as it was written. Format 1 has only its archives' own checksums."""
    entries = dict(manifest)
    stored = entries.pop("digests", None)
    if not (folder / WEIGHTS).is_file() or (stored is None and manifest["format"] > 1):
        raise RefusalError(f"{folder} has no finished {WEIGHTS}: its training did not end. Run it again.")
    found = {name: file_digest(folder / name) for name in CHECKED} | {MANIFEST: digest(entries)}
    stored = found if stored is None else stored
    changed = [name for name in found if not isinstance(stored, dict) or stored.get(name, "") != found[name]]
    if not isinstance(manifest["settings"].get("recipe"), str):
        changed.append(MANIFEST)
    if changed:
        raise RefusalError(
            f"{folder / changed[-1]} is damaged, missing or was edited. Restore it, or run the command that "
            "made the model again."
        )
