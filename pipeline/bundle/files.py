"""The files of a bundle: their names, reading the packaged one's, and copying it out."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...bundles import PACKAGED
from ..errors import RefusalError
from ..store import MANIFEST, as_json, file_digest, write_files

PARTS = ("configs", "docs", "LICENSE")
CARD = "docs/model_card.md"
METADATA = "configs/metadata.json"
INFERENCE = "configs/inference.json"
WEIGHTS = "models/model.pt"
HEADS = "models/heads.pt"
DECODER = "models/decoder.pt"
LICENCE = "models/LICENSE"
FINGERPRINTS = "fingerprints.json"
STARTER = "starter"
STARTER_FILES = (WEIGHTS, HEADS, DECODER, LICENCE, CARD, FINGERPRINTS, MANIFEST)


def packaged_config(name: str) -> dict[str, Any]:
    """Return the packaged `configs/<name>` as it is written, with no expression evaluated."""
    return json.loads((PACKAGED / "configs" / name).read_bytes())


def parts_of(bundle: Path) -> dict[str, bytes]:
    """Return a bundle's configs, docs and licence by their names, but not the card of its weights."""
    paths = (path for part in PARTS for path in (bundle / part, *(bundle / part).glob("*")))
    files = {path.relative_to(bundle).as_posix(): path for path in paths if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if name != CARD}


def copy_bundle(out: str | Path) -> None:
    """Copy the packaged bundle, with its starter weights, into a new folder."""
    out = Path(out)
    if out.is_file() or any(out.glob("[!.]*")):
        raise RefusalError(f"{out} is not empty. Use a new folder.")
    write_files(out, parts_of(PACKAGED) | {name: (PACKAGED / name).read_bytes() for name in STARTER_FILES})


def remove_starter(folder: Path) -> None:
    """Delete the unchanged starter model from a copy of the bundle, so that a run can be trained there."""
    if folder.resolve() == PACKAGED.resolve():
        raise RefusalError("bundle_root is the installed bundle. Name another, or copy it with `lne bundle`.")
    if all(file_digest(folder / name) == file_digest(PACKAGED / name) for name in (WEIGHTS, HEADS)):
        for name in STARTER_FILES:
            if name == MANIFEST or file_digest(folder / name) == file_digest(PACKAGED / name):
                (folder / name).unlink(missing_ok=True)


def with_data_source(metadata: bytes, scans: str, *, is_simulated: bool, has_terms: bool) -> bytes:
    """Return metadata that says it was trained on the user's own `scans`, unless they edited that."""
    content = json.loads(metadata)
    if content.get("data_source") != packaged_config("metadata.json")["data_source"]:
        return metadata
    source = f"The user's own {scans}."
    if has_terms:
        source += f" The first weights came from a model whose terms, in {LICENCE}, apply to these too."
    if is_simulated:
        source += " Some or all of the follow-up that the weights learned from was simulated."
    return as_json(content | {"data_source": source})


def with_encoder(
    files: Mapping[str, bytes], description: Mapping[str, Any], latent_size: int
) -> dict[str, bytes]:
    """Return a bundle's files, with the inference config and metadata of a described encoder, if any."""
    files = dict(files)
    if description and INFERENCE in files:
        network = {"_target_": "lne.models.Encoder", **description}
        files[INFERENCE] = as_json(json.loads(files[INFERENCE]) | {"network_def": network})
    if description and METADATA in files:
        metadata = json.loads(files[METADATA])
        image, z = (
            metadata["network_data_format"][side][name]
            for side, name in [("inputs", "image"), ("outputs", "pred")]
        )
        image["spatial_shape"] = [description.get("size", edge) for edge in image["spatial_shape"]]
        z["num_channels"] = latent_size
        files[METADATA] = as_json(metadata)
    return files
