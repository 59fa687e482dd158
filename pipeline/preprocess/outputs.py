"""The files of one scan, and the record that tells a later run whether a subject's files still hold."""

import json
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK

from ...preprocessing.recipe import STEPS
from ...preprocessing.scan import RAS_TO_LPS
from ..folder import file_digest, replacing, write_json
from .settings import Settings
from .stages import Finished, Outcome
from .volumes import write_on_grid

RECORDS = ".records"
_PATHS = {
    "image": "{subject}/{session}/anat/{stem}_space-{space}_desc-{label}_T1w.nii.gz",
    "sidecar": "{subject}/{session}/anat/{stem}_space-{space}_desc-{label}_T1w.json",
    "mask": "{subject}/{session}/anat/{stem}_space-{space}_desc-{mask_label}_mask.nii.gz",
    "transform": "{subject}/{session}/anat/{stem}_from-T1w_to-{space}_mode-image_desc-{label}_xfm.tfm",
    "picture": "{subject}/figures/{stem}_desc-{label}_T1w.jpg",
}


class Scan(NamedTuple):
    """A raw image, the user's mask for it if any, and `sub-…_ses-…`, the start of its outputs' names."""

    image: str
    mask: str
    stem: str


@dataclass(frozen=True)
class Record:
    """What a subject's files were made from, and what became of each scan that was not left out by hand.

    Attributes:
        inputs: the digest of all of its images and masks.
        repeatable: whether a second try would end the same, as it may not after a crash.
        digests: each output file's digest.
    """

    recipe: str
    inputs: str
    repeatable: bool
    outcomes: dict[str, Outcome]
    digests: dict[str, str]

    @staticmethod
    def read(path: Path) -> "Record | None":
        """Return None for a record that is missing or damaged: its subject is then done again."""
        try:
            stored = json.loads(path.read_bytes())
            return Record(**stored | {"outcomes": {k: Outcome(**v) for k, v in stored["outcomes"].items()}})
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def write(self, path: Path) -> None:
        write_json(path, asdict(self))

    def files_are_whole(self, out: Path) -> bool:
        return all(file_digest(out / name) == expected for name, expected in self.digests.items())

    def remove_files(self, out: Path) -> None:
        for name in self.digests:
            if (out / name).resolve().is_relative_to(out.resolve()):
                (out / name).unlink(missing_ok=True)


def record_path(out: Path, settings: Settings, subject: str) -> Path:
    return out / RECORDS / settings.label / f"{subject}.json"


@cache
def _versions(tools: str) -> dict[str, str]:
    names = ("lne-mri", "deepbet", "antspyx" if tools == "ants" else "SimpleITK", "torch")
    return {name: version(name) for name in names}


def write_scan(
    scan: Scan, finished: Finished, together: int, out: Path, settings: Settings
) -> dict[str, str]:
    """Write a scan's picture and, if it is to be used, its volume, mask, transform and sidecar."""
    subject, session = scan.stem.split("_")
    names = {"subject": subject, "session": session, "space": settings.space, "label": settings.label}
    names["mask_label"] = settings.label.replace("preproc", "brain")
    files = {role: path.format(stem=scan.stem, **names) for role, path in _PATHS.items()}
    with replacing(out / files["picture"]) as partial:
        partial.write_bytes(finished.picture)
    if (volume := finished.volume) is None:
        return {"picture": files["picture"]}
    write_on_grid(volume.image.numpy()[0], out / files["image"], settings.name)
    write_on_grid(volume.mask.astype(np.uint8), out / files["mask"], "brain mask")
    # ITK resamples with the map from the output's points to the input's, in LPS.
    to_scanner = RAS_TO_LPS @ np.linalg.inv(volume.to_template) @ RAS_TO_LPS
    transform = SimpleITK.AffineTransform(to_scanner[:3, :3].ravel().tolist(), to_scanner[:3, 3].tolist())
    with replacing(out / files["transform"]) as partial:
        SimpleITK.WriteTransform(transform, str(partial))
    recipe = settings.recipe
    steps = {step: "skipped" if step in recipe.skip else recipe.tools for step in STEPS}
    sidecar = {
        "SkullStripped": True,
        "Recipe": settings.name,
        "Steps": steps | ({"strip": "the user's mask"} if scan.mask else {}),
        "Template": Path(recipe.template).name if recipe.template else settings.space,
        "Alignment": settings.alignment,
        "VisitsAlignedTogether": together if settings.alignment == "subject" else 1,
        "ScannerToTemplateRAS": volume.to_template.tolist(),
        "Versions": _versions(recipe.tools),
    }
    write_json(out / files["sidecar"], sidecar)
    return files
