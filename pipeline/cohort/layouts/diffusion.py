"""The files that go with a diffusion series: its gradients, its phase encoding and its visit's T1w."""

import json
from pathlib import Path

import pandas as pd

from ....preprocessing import T1W
from ..findings import Findings
from .names import BIDS_NAME, find_scans, stem

GRADIENTS = ("bval", "bvec")
DIFFUSION_COLUMNS = (*GRADIENTS, "t1w", "phase_encoding")


def _beside(image: str, suffix: str) -> list[Path]:
    """Return the files that apply to an image, the nearest first. BIDS inherits them from folders above."""
    path = Path(image)
    name = stem(path.name)
    found = [path.with_name(f"{name}.{each}") for each in (suffix, f"{suffix}s", suffix.upper())]
    if bids := BIDS_NAME.fullmatch(name):
        above = [each for each in path.parents if each.name == f"sub-{bids['subject']}"]
        for folder in path.parents[: path.parents.index(above[0]) + 2] if above else ():
            shared = sorted(folder.glob(f"*dwi.{suffix}"), key=lambda each: -len(each.name))
            found += [each for each in shared if {*each.stem.split("_")} <= {*name.split("_")}]
    return [each for each in found if each.is_file()]


def _phase_encoding(image: str, findings: Findings) -> str:
    for path in _beside(image, "json"):
        try:
            fields = dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            findings.warnings.append(f"{path} is no JSON object, so what it says is not used.")
        else:
            if found := fields.get("PhaseEncodingDirection") or fields.get("PhaseEncodingAxis"):
                return str(found)
    return ""


def with_gradients(table: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """Fill each empty `bval`, `bvec` and `phase_encoding` from the files named like the absolute `image`."""
    table = table.assign(**{name: table.get(name, "") for name in DIFFUSION_COLUMNS})
    for row, image in table.image[table.image != ""].items():
        for name in GRADIENTS:
            if not table.loc[row, name]:
                usual = Path(image).with_name(f"{stem(Path(image).name)}.{name}")
                table.loc[row, name] = str([*_beside(image, name), usual][0])
        table.loc[row, "phase_encoding"] = table.phase_encoding[row] or _phase_encoding(image, findings)
    return table


def t1w_of_sessions(table: pd.DataFrame, root: Path) -> list[str]:
    """Return the first T1-weighted scan of each row's BIDS session, relative to `root`."""
    names = ((BIDS_NAME.fullmatch(stem(Path(path).name)), path) for path in find_scans(root, T1W)[::-1])
    found = {(f"sub-{bids['subject']}", bids["session"] or ""): path for bids, path in names if bids}
    return [found.get(visit, "") for visit in zip(table.subject, table.session, strict=True)]
