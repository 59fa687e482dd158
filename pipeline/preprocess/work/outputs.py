"""The files of one scan, and the record that tells a later run whether a subject's files still hold."""

import json
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import SimpleITK

from ...preprocessing import RAS_TO_LPS, Modality, Recipe
from ..dataset import VolumeSettings, alignment_mark, write_on_grid
from ..store import file_digest, file_labels, replacing, write_json
from .diffusion import Companions, companions_of, write_maps
from .stages import Finished, Outcome

RECORDS = ".records"
_PATHS = {
    "image": "{folder}/{stem}_space-{space}_desc-{label}_{suffix}.nii.gz",
    "sidecar": "{folder}/{stem}_space-{space}_desc-{label}_{suffix}.json",
    "mask": "{folder}/{stem}_space-{space}_desc-{mask_label}_mask.nii.gz",
    "transform": "{folder}/{stem}_from-{suffix}_to-{space}_mode-image_desc-{label}_xfm.tfm",
    "picture": "{subject}/figures/{stem}_desc-{label}_{suffix}.jpg",
}
_NATIVE_PATHS = {
    "native_fa": "{folder}/{stem}_desc-{label}_FA.nii.gz",
    "direction": "{folder}/{stem}_desc-{label}_V1.nii.gz",
    "native_sidecar": "{folder}/{stem}_desc-{label}_FA.json",
    "colour_picture": "{subject}/figures/{stem}_desc-{label}_dwi.jpg",
}


def stems_of(cohort: pd.DataFrame) -> pd.Series:
    """Return each row's `sub-…_ses-…`."""
    labels = file_labels(cohort.subject)
    sessions = cohort.groupby("subject").session.transform(lambda each: each.map(file_labels(each)))
    return "sub-" + cohort.subject.map(labels) + "_ses-" + sessions


class Scan(NamedTuple):
    """A raw image, the user's mask for it if any, and `sub-…_ses-…`, the start of its outputs' names."""

    image: str
    mask: str
    stem: str
    companions: Companions | None = None

    @property
    def files(self) -> dict[str, str]:
        """The paths that it is made from, by their column. The image's is empty if none was found."""
        others = {"mask": self.mask} | (self.companions.files if self.companions else {})
        return {"image": self.image} | {column: path for column, path in others.items() if path}


def scans_of(cohort: pd.DataFrame, stems: pd.Series, modality: Modality) -> list[Scan]:
    masks = cohort.get("mask", [""] * len(cohort))
    companions = companions_of(cohort) if modality.is_series else [None] * len(cohort)
    return [*map(Scan, cohort.image, masks, stems[cohort.index], companions)]


@dataclass(frozen=True)
class Record:
    """What a subject's files were made from, and what became of each scan that was not left out by hand.

    Attributes:
        inputs: the digest of all of its images and masks.
        repeatable: whether a second try would end the same, as it may not after a crash.
        digests: each output file's digest.
        with_own_t1w: the stems of the diffusion series whose own visit had a T1w.
        staged: the folder in which the files wait while they would overwrite others, or empty.
        superseded: the earlier files that go when these take their places.
    """

    recipe: str
    inputs: str
    repeatable: bool
    outcomes: dict[str, Outcome]
    digests: dict[str, str]
    with_own_t1w: list[str] = field(default_factory=list)
    staged: str = ""
    superseded: list[str] = field(default_factory=list)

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
        return all(file_digest(out / self.staged / name) == wanted for name, wanted in self.digests.items())


def all_records(out: Path) -> dict[Path, Record]:
    """Return the records of every subject under every setting, by their paths."""
    return {path: record for path in sorted(out.glob(f"{RECORDS}/*/*.json")) if (record := Record.read(path))}


def record_path(out: Path, settings: VolumeSettings, subject: str) -> Path:
    return out / RECORDS / settings.label / f"{subject}.json"


@cache
def _versions(recipe: Recipe) -> dict[str, str]:
    names = (
        "lne-mri",
        "deepbet",
        "antspyx" if recipe.tools == "ants" else "SimpleITK",
        "torch",
        *(["dipy"] if recipe.modality.is_series else []),
    )
    return {name: version(name) for name in names}


def write_scan(
    scan: Scan, finished: Finished, together: int, out: Path, settings: VolumeSettings
) -> dict[str, str]:
    """Write a scan's pictures and native maps and, if it is used, its volume, mask, transform and sidecar."""
    (subject, session), recipe = scan.stem.split("_"), settings.recipe
    kind, suffix = recipe.modality.bids_folder, recipe.modality.bids_suffix
    names = {"subject": subject, "folder": f"{subject}/{session}/{kind}", "stem": scan.stem, "suffix": suffix}
    names |= {"space": settings.space, "label": settings.label}
    names["mask_label"] = settings.label.replace("preproc", "brain")
    files = {role: path.format(**names) for role, path in _PATHS.items()}
    native = {role: path.format(**names) for role, path in _NATIVE_PATHS.items() if finished.maps}
    for role, picture in (("picture", finished.picture), ("colour_picture", finished.colour_picture)):
        if picture:
            with replacing(out / (files | native)[role]) as partial:
                partial.write_bytes(picture)
    if finished.maps:
        write_maps(
            finished.maps, *(out / native[role] for role in ("native_fa", "direction", "native_sidecar"))
        )
    if (volume := finished.volume) is None:
        return native | {"picture": files["picture"]}
    write_on_grid(volume.image.numpy()[0], out / files["image"], settings.name, alignment_mark(volume.mask))
    write_on_grid(volume.mask.astype(np.uint8), out / files["mask"], "brain mask")
    # ITK resamples with the map from the output's points to the input's, in LPS.
    to_scanner = RAS_TO_LPS @ np.linalg.inv(volume.to_template) @ RAS_TO_LPS
    transform = SimpleITK.AffineTransform(to_scanner[:3, :3].ravel().tolist(), to_scanner[:3, 3].tolist())
    with replacing(out / files["transform"]) as partial:
        SimpleITK.WriteTransform(transform, str(partial))
    steps = {step: "skipped" if step in recipe.skip else recipe.tools for step in recipe.modality.steps}
    sidecar = {
        "SkullStripped": True,
        "Recipe": settings.name,
        "Steps": steps | ({"strip": "the user's mask"} if scan.mask else {}),
        "Template": Path(recipe.template).name if recipe.template else settings.space,
        "Alignment": settings.alignment,
        "VisitsAlignedTogether": together if settings.alignment == "subject" else 1,
        "ScannerToTemplateRAS": volume.to_template.tolist(),
        "Versions": _versions(recipe),
    }
    write_json(out / files["sidecar"], sidecar)
    return files | native
