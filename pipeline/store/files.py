"""Writing files whole or not at all, and hashing them."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name with the same suffixes, and rename it to `path` once it is on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def copy_file(source: Path, target: Path) -> None:
    """Copy a file, so that `target` is never seen half written."""
    with replacing(target) as partial:
        shutil.copyfile(source, partial)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files by their names in `folder`. None replaces an earlier one until all have been written."""
    with ExitStack() as stack:
        for name, content in reversed([*files.items()]):
            stack.enter_context(replacing(folder / name)).write_bytes(content)


def as_json(content: Any) -> bytes:
    """Return the content of an indented JSON file."""
    return (json.dumps(content, indent=2) + "\n").encode()


def write_json(path: Path, content: Any) -> None:
    """Write an indented JSON file, whole or not at all."""
    write_files(path.parent, {path.name: as_json(content)})


def digest(content: Any) -> str:
    """Return a SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def file_digest(path: str | Path) -> str:
    """Return a file's SHA-256, or an empty string if it cannot be read."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""
