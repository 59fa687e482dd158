"""`lne bundle`: copying the packaged bundle out."""

import shutil
from pathlib import Path

from ... import bundles
from ..errors import RefusalError
from ..folder import replacing

PACKAGED = Path(bundles.__file__).parent / "lne"
PARTS = ("configs", "docs", "LICENSE")


def copy_parts(source: Path, out: Path) -> None:
    """Copy a bundle's configs, docs and licence."""
    for path in (path for part in PARTS for path in (source / part, *(source / part).glob("*"))):
        if path.is_file():
            with replacing(out / path.relative_to(source)) as partial:
                shutil.copyfile(path, partial)


def copy_bundle(out: str | Path) -> None:
    """Copy the packaged bundle, which has no weights, into a new folder."""
    out = Path(out)
    if out.is_file() or any(out.glob("[!.]*")):
        raise RefusalError(f"{out} is not empty. Use a new folder.")
    copy_parts(PACKAGED, out)
