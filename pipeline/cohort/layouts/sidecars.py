"""The JSON files that describe a scan: the one beside it, and those that BIDS lets it inherit."""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from ..findings import Findings
from .names import BIDS_NAME, stem


def read_json(path: Path, findings: Findings) -> dict[str, Any]:
    """Return a file's object, or an empty one if there is no file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError, OSError):
        findings.warnings.append(f"{path} is no JSON object, so what it says is not used.")
        return {}


def bids_place(image: str) -> tuple[str, str, str] | None:
    """Return the root, the subject and the session of a scan that has a BIDS name."""
    folder, name = os.path.split(image)
    if not (bids := BIDS_NAME.fullmatch(stem(name))):
        return None
    subject = f"sub-{bids['subject']}"
    above, found, _ = f"{folder}{os.sep}".rpartition(f"{os.sep}{subject}{os.sep}")
    return (above or os.sep) if found else folder, subject, bids["session"] or ""


class Sidecars:
    """Lists each folder once, and reads each inherited file once."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self._listed: dict[Path, dict[str, list[str]]] = {}
        self._inherited: dict[Path, dict[str, Any]] = {}

    def own(self, image: str) -> dict[str, Any]:
        """Return the fields of the sidecar that is named like the image."""
        return read_json(Path(f"{stem(image)}.json"), self.findings)

    def inherited(self, image: str) -> dict[str, Any]:
        """Return the fields of the other sidecars that apply. A nearer one overrules a farther one."""
        if (place := bids_place(image)) is None:
            return {}
        root, subject, _ = place
        name, folders = stem(Path(image).name), Path(image).parents
        fields: dict[str, Any] = {}
        for folder in reversed(folders[: folders.index(Path(root)) + 1]):
            listed = self._by_subject(folder)
            for each in (*listed[""], *listed[subject]):
                if each != name and set(each.split("_")) <= set(name.split("_")):
                    path = folder / f"{each}.json"
                    if path not in self._inherited:
                        self._inherited[path] = read_json(path, self.findings)
                    fields |= self._inherited[path]
        return fields

    def _by_subject(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listed:
            self._listed[folder] = defaultdict(list)
            for name in sorted((path.stem for path in folder.glob("*.json")), key=len):
                self._listed[folder][name.partition("_")[0] if name.startswith("sub-") else ""].append(name)
        return self._listed[folder]
