"""What every transform takes and returns: a one-channel 3D `MetaTensor` with an RAS affine."""

from copy import deepcopy

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.affines import voxel_sizes

from .errors import UnusableScanError

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From nibabel's and MONAI's world axes to ITK's, and back."""


def voxels_of(image: torch.Tensor) -> torch.Tensor:
    """Return a float32 (X, Y, Z) copy on the CPU, with NaN and infinity as background."""
    if image.ndim != 4 or image.shape[0] != 1:
        raise UnusableScanError(
            f"expected one channel-first 3D scan of shape (1, X, Y, Z), got {tuple(image.shape)}"
        )
    plain = image.as_tensor() if isinstance(image, MetaTensor) else torch.as_tensor(image)
    return torch.nan_to_num(plain[0].detach().to("cpu", torch.float32), 0.0, 0.0, 0.0).contiguous()


def affine_of(image: torch.Tensor) -> np.ndarray:
    """Return the map from voxel indices to RAS millimetres."""
    if not isinstance(image, MetaTensor):
        raise TypeError(f"expected a MetaTensor, whose affine places the scan, got {type(image).__name__}")
    if image.meta.get("space", "RAS") != "RAS":
        raise UnusableScanError(
            f"expected an RAS affine, got {image.meta['space']}: load with affine_lps_to_ras=True"
        )
    return image.affine.cpu().numpy().astype(np.float64)


def spacing_of(image: torch.Tensor) -> np.ndarray:
    """Return the voxel's three edge lengths in millimetres."""
    return voxel_sizes(affine_of(image))


def like(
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


def foreground(voxels: np.ndarray) -> np.ndarray:
    """Tell tissue from air: voxels above a fifth of the intensity that holds the median signal."""
    positive = np.sort(voxels[::2, ::2, ::2][voxels[::2, ::2, ::2] > 0]).astype(np.float64)
    if positive.size == 0 or voxels.min() == voxels.max():
        raise UnusableScanError("the image is empty: it is constant or has no positive voxels")
    signal = np.cumsum(positive)
    return voxels > 0.2 * positive[np.searchsorted(signal, signal[-1] / 2)]


def bounding_box(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """Return the slices that hold all of `mask`, and `margin` voxels more where the array has them."""
    spans = [np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    return tuple(slice(max(span[0] - margin, 0), span[-1] + 1 + margin) for span in spans)


def millilitres(voxels: np.ndarray, affine: np.ndarray) -> float:
    """Return the volume of the voxels that are not 0."""
    return np.count_nonzero(voxels) * abs(np.linalg.det(affine)) / 1000
