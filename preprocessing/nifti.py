"""Reading a raw scan from a NIfTI file, and writing one back."""

import zlib
from pathlib import Path

import nibabel
import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.affines import voxel_sizes
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from .errors import UnusableScanError

MAX_VOXELS = 640**3
MIN_SLICES = 16
FIELD_OF_VIEW_MM = (60.0, 600.0)
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}


def read_scan(path: str | Path) -> MetaTensor:
    """Read one 3D NIfTI scan as a channel-first `MetaTensor` that holds no header field but the affine.

    The sform places the scan, or the qform where there is no sform.

    Raises:
        UnusableScanError: the file is missing or damaged, or is not one oriented 3D scan of a head's size.
    """
    if not Path(path).is_file():
        raise UnusableScanError("the file does not exist")
    try:
        image = nibabel.load(path, mmap=False)
        if not isinstance(image, nibabel.Nifti1Pair):
            raise UnusableScanError("the file is not NIfTI: convert it, for example with dcm2niix")
        affine = _checked_affine(image)
        voxels = image.get_fdata(dtype=np.float32).reshape(image.shape[:3])
    except (ImageFileError, HeaderDataError, OSError, EOFError, zlib.error) as error:
        cause = "is not readable" if isinstance(error, PermissionError) else "is damaged or is not NIfTI"
        raise UnusableScanError(f"the file {cause} ({type(error).__name__})") from error
    return MetaTensor(torch.from_numpy(np.ascontiguousarray(voxels))[None], affine=torch.from_numpy(affine))


def _checked_affine(image: nibabel.Nifti1Pair) -> np.ndarray:
    shape, header = image.shape, image.header
    if len(shape) < 3 or min(shape[:3]) < MIN_SLICES or np.prod(shape[3:]) > 1:
        raise UnusableScanError(f"expected one 3D scan of {MIN_SLICES} slices or more, got shape {shape}")
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        raise UnusableScanError(f"the shape {shape} is over the limit of {MAX_VOXELS:,} voxels")
    if image.get_data_dtype().kind not in "iuf":
        raise UnusableScanError(f"expected real-valued voxels, got {image.get_data_dtype()}")
    if header["sform_code"] == 0 and header["qform_code"] == 0:
        raise UnusableScanError("the header has no orientation, so left cannot be told from right")
    affine = np.array(image.affine, dtype=np.float64)
    affine[:3] *= _MILLIMETRES.get(header.get_xyzt_units()[0], 1.0)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise UnusableScanError("the header's affine is singular or not finite")
    extent = voxel_sizes(affine) * shape[:3]
    if extent.min() < FIELD_OF_VIEW_MM[0] or extent.max() > FIELD_OF_VIEW_MM[1]:
        size = " × ".join(f"{length:.0f}" for length in extent)
        raise UnusableScanError(f"a field of view of {size} mm does not fit a head: check the voxel sizes")
    return affine


def as_nifti(voxels: np.ndarray, affine: np.ndarray, space: str) -> nibabel.Nifti1Image:
    """Return an image with a fresh header, both of whose forms hold `affine` in `space` (scanner, mni)."""
    image = nibabel.Nifti1Image(voxels, affine)
    image.set_sform(affine, code=space)
    image.set_qform(affine, code=space)
    image.header.set_xyzt_units("mm")
    return image
