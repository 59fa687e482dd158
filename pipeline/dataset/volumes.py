"""The stored volume: a NIfTI file on the template grid whose header names the recipe that made it."""

import hashlib
import re
import zlib
from pathlib import Path
from typing import NamedTuple, cast

import nibabel
import numpy as np
import torch
from monai.transforms import MapTransform
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from ...preprocessing import GRID_SIZE, MODALITIES, as_nifti, grid_affine, is_stored_grid, volume_as_fa
from ..errors import RefusalError
from ..store import replacing

UNKNOWN_RECIPE = "unknown"
LAST_Z_SCORED_FA = 2
"""Up to this version of the recipe, FA was z-scored."""
_READ_ERRORS = (OSError, EOFError, zlib.error, ImageFileError, HeaderDataError)


def with_size(recipe: str, size: int) -> str:
    """Return a recipe's name, with the edge of its volumes unless that is the default."""
    return recipe if size == GRID_SIZE else f"{recipe} n={size}"


def keeps_fa_scale(recipe: str) -> bool:
    """Tell whether the volumes of this recipe are FA on its fixed scale. All others are z-scored."""
    match = re.match(r"lne (\w+) v(\d+) ", recipe)
    modality = MODALITIES.get(match[1]) if match else None
    return bool(match and modality and modality.is_fa and int(match[2]) > LAST_Z_SCORED_FA)


def write_on_grid(voxels: np.ndarray, path: Path, description: str, alignment: str = "") -> None:
    """Write a cube on the grid of its size. `alignment` is the `alignment_mark` of a volume's mask."""
    image = as_nifti(voxels, grid_affine(len(voxels)), "mni")
    image.header["descrip"] = description
    image.header["aux_file"] = alignment
    with replacing(path) as partial:
        image.to_filename(partial)


def alignment_mark(mask: np.ndarray) -> str:
    """Return a short hash of a brain mask. Visits that were aligned together share their mask."""
    return hashlib.sha256(np.packbits(mask > 0).tobytes()).hexdigest()[:16]


def mark_of_mask_beside(path: str) -> str:
    """Return the `alignment_mark` of the mask beside a volume, or ''. Format 1 has none in the header."""
    mask = Path(re.sub(r"_desc-preproc([^_]*)_[^_]+\.nii\.gz$", r"_desc-brain\1_mask.nii.gz", path))
    if mask == Path(path) or not mask.is_file():
        return ""
    try:
        return alignment_mark(np.asarray(cast(nibabel.Nifti1Pair, nibabel.load(mask)).dataobj))
    except _READ_ERRORS as error:
        raise RefusalError(f"{mask} cannot be read. Preprocess its scan again.") from error


class VolumeHeader(NamedTuple):
    """What `write_on_grid` was told of a volume."""

    recipe: str
    alignment: str


def read_header(path: str | Path) -> VolumeHeader | None:
    """Return the header of an image on the template grid, or None for any other file."""
    try:
        image = nibabel.load(path)
    except Exception:  # nibabel fails in many ways on a damaged file, and reading it as a scan says how.
        return None
    if not isinstance(image, nibabel.Nifti1Pair) or not is_stored_grid(image.shape, image.affine):
        return None
    recipe, mark = (image.header[name].item().decode("ascii", "replace") for name in ("descrip", "aux_file"))
    return VolumeHeader(
        recipe if recipe.startswith("lne ") else with_size(UNKNOWN_RECIPE, image.shape[0]), mark
    )


def fingerprint(volume: torch.Tensor) -> str:
    """Return a hash of a volume's voxels, which tells that a scan was seen but not whose it is."""
    return hashlib.sha256(volume.cpu().contiguous().numpy().data).hexdigest()[:32]


def read_volume(path: str | Path) -> torch.Tensor:
    """Return a stored volume as a plain (1, N, N, N) tensor, after checking its scale."""
    try:
        image = cast(nibabel.Nifti1Pair, nibabel.load(path, mmap=False))
        voxels = np.asarray(image.dataobj, np.float32)
    except _READ_ERRORS as error:
        raise RefusalError(f"{path} cannot be read ({type(error).__name__}). Preprocess it again.") from error
    if keeps_fa_scale(image.header["descrip"].item().decode("ascii", "replace")):
        lowest, highest = volume_as_fa(torch.tensor([voxels.min(), voxels.max()]))
        if not 0 == lowest < highest <= 1:
            raise RefusalError(f"{path} is not on FA's scale, or holds NaN. Make it with `lne preprocess`.")
    elif not (abs(voxels.mean()) < 0.05 and abs(voxels.std() - 1) < 0.05):
        raise RefusalError(f"{path} is not z-scored, or holds NaN. Make it with `lne preprocess`.")
    return torch.from_numpy(np.ascontiguousarray(voxels))[None]


class LoadVolumed(MapTransform):
    """Replace the path under each key with its checked (1, N, N, N) volume.

    Example:
        >>> voxels = np.random.default_rng(0).standard_normal((64, 64, 64), np.float32)
        >>> write_on_grid(voxels, Path("volume.nii.gz"), "lne example")
        >>> LoadVolumed("image")({"image": "volume.nii.gz"})["image"].shape
        torch.Size([1, 64, 64, 64])
    """

    def __call__(self, data: dict) -> dict:
        return {**data, **{key: read_volume(data[key]) for key in self.key_iterator(data)}}
