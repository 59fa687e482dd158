"""Output folders: whose they are, and which format they hold."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import RefusalError
from .files import write_json
from .migrations import upgraded

MANIFEST = "lne.json"
FORMAT_VERSION = 2
LOCK_SECONDS = 1.5
"""The workers of a command that was killed outlive it by up to a second."""


def read_manifest(folder: Path, kind: str) -> dict[str, Any] | None:
    """Return the manifest of a folder of this `kind`, or None if the folder has none."""
    path = folder / MANIFEST
    if not path.is_file():
        return None
    damaged = RefusalError(f"{path} is damaged or was edited. Restore it, or use another folder.")
    try:
        manifest = json.loads(path.read_bytes())
        found, is_newer = manifest["kind"], manifest["format"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise damaged from error
    if found != kind:
        raise RefusalError(f"{folder} holds {found}, not {kind}. Use another folder.")
    if is_newer:
        raise RefusalError(f"{folder} has format {manifest['format']}, from a newer lne. Upgrade lne.")
    if not isinstance(manifest.get("settings"), dict):
        raise damaged
    return upgraded(manifest)


def require_same(folder: Path, stored: dict[str, Any], given: dict[str, Any]) -> None:
    """Refuse to continue in `folder` with other settings than it was started with."""
    given = json.loads(json.dumps(given))
    differences = [
        f"{name} was {stored.get(name)} and is now {given.get(name)}"
        for name in sorted({*stored, *given})
        if stored.get(name) != given.get(name)
    ]
    if differences:
        raise RefusalError(f"{folder} holds a different run: {'; '.join(differences)}. Use another folder.")


def claim(
    folder: Path,
    kind: str,
    settings: dict[str, Any],
    *,
    may_hold: tuple[str, ...] = (),
    results: tuple[str, ...] = (),
) -> FileLock:
    """Lock `folder` for one run. It must be new, or hold a run of this kind with the same settings.

    Args:
        may_hold: names that a new folder may already contain.
        results: files that a run leaves. While there is none, nothing can be lost, and settings may change.

    Returns:
        The lock, already held. Release it when the run ends.
    """
    if folder.exists() and not folder.is_dir():
        raise RefusalError(f"{folder} is a file. Name a folder for the output.")
    if read_manifest(folder, kind) is None:
        others = [p.name for p in folder.glob("[!.]*") if p.name not in may_hold]
        if others:
            raise RefusalError(f"{folder} already holds other files, such as {others[0]}. Use a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", thread_local=False)
    try:
        lock.acquire(timeout=LOCK_SECONDS)
    except Timeout as error:
        raise RefusalError(f"Another command is writing to {folder}. Wait for it to end.") from error
    try:
        manifest = read_manifest(folder, kind)
        if manifest and (not results or any((folder / name).exists() for name in results)):
            require_same(folder, manifest["settings"], settings)
        else:
            write_json(folder / MANIFEST, {"kind": kind, "format": FORMAT_VERSION, "settings": settings})
    except BaseException:
        lock.release()
        raise
    for leftover in folder.rglob(".partial-*"):
        leftover.unlink(missing_ok=True)
    return lock


@contextmanager
def claimed(folder: Path, kind: str, settings: dict[str, Any], **names: tuple[str, ...]) -> Iterator[None]:
    """Hold `claim` for the length of a block."""
    lock = claim(folder, kind, settings, **names)
    try:
        yield
    finally:
        lock.release()
