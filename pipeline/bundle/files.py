"""`lne bundle`: copying the packaged bundle out."""

import json
from pathlib import Path

from ... import bundles
from ..errors import RefusalError
from ..folder import MANIFEST, copy_file, file_digest, write_json

PACKAGED = Path(bundles.__file__).parent / "lne"
PARTS = ("configs", "docs", "LICENSE")
CARD = "docs/model_card.md"
STARTER = "starter"
STARTER_FILES = ("models/model.pt", "models/heads.pt", "models/LICENSE", CARD, "fingerprints.json", MANIFEST)


def copy_parts(source: Path, out: Path) -> None:
    """Copy a bundle's configs, docs and licence, but not the card of its weights."""
    for path in (path for part in PARTS for path in (source / part, *(source / part).glob("*"))):
        if path.is_file() and path != source / CARD:
            copy_file(path, out / path.relative_to(source))


def copy_bundle(out: str | Path) -> None:
    """Copy the packaged bundle, with its starter weights, into a new folder."""
    out = Path(out)
    if out.is_file() or any(out.glob("[!.]*")):
        raise RefusalError(f"{out} is not empty. Use a new folder.")
    copy_parts(PACKAGED, out)
    for name in STARTER_FILES:
        copy_file(PACKAGED / name, out / name)


def remove_starter(folder: Path) -> None:
    """Clear a copy of the packaged bundle for a run of its own. The package keeps the weights that go."""
    if folder.resolve() == PACKAGED.resolve():
        raise RefusalError("bundle_root is the installed bundle. Name another, or copy it with `lne bundle`.")
    if file_digest(folder / MANIFEST) == file_digest(PACKAGED / MANIFEST):
        for name in STARTER_FILES:
            if file_digest(folder / name) == file_digest(PACKAGED / name):
                (folder / name).unlink(missing_ok=True)


def describe_input(folder: Path, what: str) -> None:
    """Say in a bundle's metadata that it was trained on the user's own `what`."""
    if (path := folder / "configs/metadata.json").is_file():
        metadata = json.loads(path.read_bytes())
        packaged = json.loads((PACKAGED / "configs/metadata.json").read_bytes())
        if metadata.get("data_source") == packaged["data_source"]:
            write_json(path, metadata | {"data_source": f"The user's own {what}."})
