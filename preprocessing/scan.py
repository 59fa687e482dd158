"""What every transform takes and returns: a one-channel 3D `MetaTensor` with an RAS affine."""

from copy import deepcopy

import numpy as np
import torch
from monai.data import MetaTensor

from .algorithms.sampling import resample
from .errors import UnusableScanError

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From nibabel's and MONAI's world axes to ITK's, and back."""
TO_TEMPLATE = "scanner_to_template"
"""The metadata key of the 4×4 map from the scan's RAS millimetres to the template's."""


def as_scan(voxels: np.ndarray, affine: np.ndarray, **meta: object) -> MetaTensor:
    """Wrap (X, Y, Z) `voxels` and their map to RAS millimetres as a (1, X, Y, Z) scan with this `meta`."""
    tensor = torch.from_numpy(np.require(voxels, np.float32, ["C", "W"]))[None]
    image = MetaTensor(tensor, affine=torch.from_numpy(affine))
    image.meta |= meta
    return image


def voxels_of(image: torch.Tensor) -> np.ndarray:
    """Return a float32 (X, Y, Z) copy, with NaN and infinity as background."""
    if image.ndim != 4 or image.shape[0] != 1:
        raise UnusableScanError(
            f"expected one channel-first 3D scan of shape (1, X, Y, Z), got {tuple(image.shape)}"
        )
    plain = image.as_tensor() if isinstance(image, MetaTensor) else torch.as_tensor(image)
    return torch.nan_to_num(plain[0].detach().to("cpu", torch.float32), 0.0, 0.0, 0.0).contiguous().numpy()


def affine_of(image: torch.Tensor) -> np.ndarray:
    """Return the map from voxel indices to RAS millimetres."""
    if not isinstance(image, MetaTensor):
        raise TypeError(f"expected a MetaTensor, whose affine places the scan, got {type(image).__name__}")
    if image.meta.get("space", "RAS") != "RAS":
        raise UnusableScanError(
            f"expected an RAS affine, got {image.meta['space']}: load with affine_lps_to_ras=True"
        )
    return image.affine.cpu().numpy().astype(np.float64)


def with_voxels(
    image: torch.Tensor, voxels: torch.Tensor | np.ndarray, affine: np.ndarray | None = None
) -> MetaTensor:
    """Wrap (X, Y, Z) `voxels` in a copy of the metadata of `image`, with a new affine if given."""
    result = MetaTensor(torch.as_tensor(voxels, dtype=torch.float32, device=image.device)[None].contiguous())
    if isinstance(image, MetaTensor):
        result.meta = deepcopy(image.meta)
        result.applied_operations = deepcopy(image.applied_operations)
    if affine is not None:
        result.affine = torch.tensor(affine, dtype=torch.float64)
    return result


def resample_mask(mask: torch.Tensor, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """Return a user's mask as a boolean array on a scan's grid."""
    brain = resample((voxels_of(mask) > 0).astype(np.float32), affine_of(mask), shape, affine) > 0.5
    if not brain.any():
        raise UnusableScanError("its mask is empty or lies elsewhere: check that it is this scan's")
    return brain
