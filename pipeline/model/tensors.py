"""Storing tensors, and loading them without running any code that a file may hold."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from ..errors import RefusalError
from ..store import write_files

_DAMAGE = (
    RuntimeError,
    OSError,
    EOFError,
    LookupError,
    ValueError,
    pickle.UnpicklingError,
    zipfile.BadZipFile,
)


def as_bytes(content: Any) -> bytes:
    """Return what `torch.save` would write."""
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getvalue()


def write_tensors(content: Any, path: Path) -> None:
    """Save through memory, so that a full disk is an OSError with its usual message."""
    write_files(path.parent, {path.name: as_bytes(content)})


def read_tensors(path: Path, content: bytes | None = None) -> dict[str, Any]:
    """Load what `torch.save` wrote to `path`, or its `content` if that has been read.

    The archive's checksums are tested first, which torch does not do.
    """
    try:
        content = path.read_bytes() if content is None else content
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if (damaged := archive.testzip()) is not None:
                raise zipfile.BadZipFile(damaged)
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except _DAMAGE as error:
        raise RefusalError(
            f"{path} is missing or damaged. Restore it, or train in another folder."
        ) from error
