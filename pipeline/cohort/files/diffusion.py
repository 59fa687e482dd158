"""The files that go with a diffusion series: its gradients and its phase encoding."""

from pathlib import Path

import pandas as pd

from .metadata import Metadata
from .names import bids_root, stem

GRADIENTS = ("bval", "bvec")
DIFFUSION_COLUMNS = (*GRADIENTS, "t1w", "phase_encoding")


def with_gradients(table: pd.DataFrame, metadata: Metadata) -> pd.DataFrame:
    """Fill each empty `bval`, `bvec` and `phase_encoding` from the files of the absolute `image`."""
    table = table.assign(**{name: table.get(name, "") for name in DIFFUSION_COLUMNS})
    for row, image in table.image[table.image != ""].items():
        for name in GRADIENTS:
            if not table.loc[row, name]:
                files = _companions(image, name, metadata)
                table.loc[row, name] = str(files[0]) if files else f"{stem(image)}.{name}"
        table.loc[row, "phase_encoding"] = table.phase_encoding[row] or _phase_encoding(image, metadata)
    return table


def _companions(image: str, extension: str, metadata: Metadata) -> list[Path]:
    """Return the files that apply to a series, the nearest first. Only in a BIDS tree are any inherited."""
    paths = [Path(f"{stem(image)}.{ending}") for ending in (extension, f"{extension}s", extension.upper())]
    inherited = [path for path in metadata.inherited_files(image, extension) if path.stem.endswith("dwi")]
    if inherited and Path(bids_root(image)) != Path(image).parent:
        paths += sorted(inherited, key=lambda path: (-len(path.parts), -len(path.name)))
    return [path for path in paths if path.is_file()]


def _phase_encoding(image: str, metadata: Metadata) -> str:
    for fields in map(metadata.json, _companions(image, "json", metadata)):
        if direction := fields.get("PhaseEncodingDirection") or fields.get("PhaseEncodingAxis"):
            return str(direction)
    return ""
