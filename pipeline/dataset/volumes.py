"""The stored volume: a NIfTI file on the template grid whose header names the recipe that made it."""

import hashlib
import re
import zlib
from pathlib import Path
from typing import cast

import nibabel
import numpy as np
import pandas as pd
import torch
from monai.transforms import MapTransform
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from ...preprocessing import GRID_SHAPE, as_nifti, grid_affine
from ..cohort import ALIGNMENT
from ..errors import RefusalError
from ..store import replacing
from .recipes import aligns_visits

UNKNOWN_RECIPE = "unknown"
_READ_ERRORS = (OSError, EOFError, zlib.error, ImageFileError, HeaderDataError)


def write_on_grid(voxels: np.ndarray, path: Path, description: str, alignment: str = "") -> None:
    """Write a 64³ image. `alignment` is the `alignment_mark` of a volume's mask."""
    image = as_nifti(voxels, grid_affine(), "mni")
    image.header["descrip"] = description
    image.header["aux_file"] = alignment
    with replacing(path) as partial:
        image.to_filename(partial)


def alignment_mark(mask: np.ndarray) -> str:
    """Return a short hash of a brain mask. Visits that were aligned together share their mask."""
    return hashlib.sha256(np.packbits(mask > 0).tobytes()).hexdigest()[:16]


def _alignment_of(path: str) -> str:
    """Return the mark in a volume's header. Format 1 wrote none, but has the mask beside the volume."""
    mask = Path(re.sub(r"_desc-preproc([^_]*)_[^_]+\.nii\.gz$", r"_desc-brain\1_mask.nii.gz", path))
    try:
        mark = (
            cast(nibabel.Nifti1Pair, nibabel.load(path)).header["aux_file"].item().decode("ascii", "replace")
        )
        if mark or mask == Path(path) or not mask.is_file():
            return mark
        return alignment_mark(np.asarray(cast(nibabel.Nifti1Pair, nibabel.load(mask)).dataobj))
    except _READ_ERRORS as error:
        raise RefusalError(f"{path} or its mask cannot be read. Preprocess it again.") from error


def with_alignment(cohort: pd.DataFrame, recipe: str) -> pd.DataFrame:
    """Add `ALIGNMENT` to a table of volumes, if their recipe is one that aligns visits together."""
    marks = cohort.image.map(_alignment_of) if aligns_visits(recipe) else ""
    return cohort.assign(**{ALIGNMENT: marks})


def recipe_of(path: str | Path) -> str | None:
    """Return the recipe of an image on the template grid, or None for any other file."""
    try:
        image = nibabel.load(path)
    except Exception:  # nibabel fails in many ways on a damaged file, and reading it as a scan says how.
        return None
    if not isinstance(image, nibabel.Nifti1Pair) or image.shape != GRID_SHAPE:
        return None
    if not np.allclose(image.affine, grid_affine(), atol=1e-3):
        return None
    description = image.header["descrip"].item().decode("ascii", "replace")
    return description if description.startswith("lne ") else UNKNOWN_RECIPE


def common_recipe(paths: list[str]) -> str | None:
    """Return the one recipe of these volumes, or None if none of them is a volume."""
    examples = {recipe_of(path): path for path in paths}
    if len(examples) == 1:
        return next(iter(examples))
    if None in examples:
        raise RefusalError(f"{examples[None]} is missing, damaged or raw, among preprocessed volumes.")
    found = " and ".join(f"{path} ({recipe})" for recipe, path in examples.items())
    raise RefusalError(f"The volumes were made in different ways: {found}. Preprocess them together.")


def required_recipe(paths: list[str], source: object) -> str:
    """Return the `common_recipe` of a `source` that must be preprocessed."""
    recipe = common_recipe(paths)
    if recipe is None:
        raise RefusalError(f"{source} holds no preprocessed volumes. Run `lne preprocess` on it first.")
    return recipe


def read_volume(path: str | Path) -> torch.Tensor:
    """Return a stored volume as a plain (1, 64, 64, 64) tensor, after checking that it is z-scored."""
    try:
        voxels = np.asarray(cast(nibabel.Nifti1Pair, nibabel.load(path, mmap=False)).dataobj, np.float32)
    except _READ_ERRORS as error:
        raise RefusalError(f"{path} cannot be read ({type(error).__name__}). Preprocess it again.") from error
    if not (abs(voxels.mean()) < 0.05 and abs(voxels.std() - 1) < 0.05):
        raise RefusalError(f"{path} is not z-scored, or holds NaN. Make it with `lne preprocess`.")
    return torch.from_numpy(np.ascontiguousarray(voxels))[None]


class LoadVolumed(MapTransform):
    """Replace the path under each key with its checked volume."""

    def __call__(self, data: dict) -> dict:
        return {**data, **{key: read_volume(data[key]) for key in self.key_iterator(data)}}
