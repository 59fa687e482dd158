"""Reading a diffusion series: only the volumes that the tensor is fitted to."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from nibabel.affines import voxel_sizes

from ..errors import UnusableScanError
from ..io.geometry import check_shape
from ..io.nifti import opened, read_affine, read_volumes
from ..io.reading import readable
from .gradients import Gradients, read_gradients, tensor_volumes

MAX_VOLUMES = 2000
MAX_SAMPLES = 600_000_000
"""Voxels times the volumes that are used. A series of the Human Connectome Project has 400 million."""
_WORLD_AXES = {"lr": 0, "rl": 0, "ap": 1, "pa": 1, "si": 2, "is": 2, "hf": 2, "fh": 2}
_VOXEL_AXES = {"i": 0, "x": 0, "j": 1, "y": 1, "k": 2, "z": 2}


class Series(NamedTuple):
    """Volumes (N, X, Y, Z) on one grid.

    Attributes:
        numbers: each volume's place in the file, from 0.
        phase_axis: the voxel axis of phase encoding.
        notes: what was doubtful about the header.
    """

    volumes: np.ndarray
    affine: np.ndarray
    gradients: Gradients
    numbers: np.ndarray
    phase_axis: int
    notes: list[str]

    @property
    def phase_direction(self) -> np.ndarray:
        """The unit vector (3,) of phase encoding, in the scanner's RAS axes."""
        return self.affine[:3, self.phase_axis] / voxel_sizes(self.affine)[self.phase_axis]

    @property
    def slice_axis(self) -> int:
        """The axis of the thickest voxels, or else the last that is not phase-encoded."""
        thickness = voxel_sizes(self.affine) * [1, 1.01, 1.02]
        return int(np.argmax(thickness * (np.arange(3) != self.phase_axis)))


def phase_axis(stated: str, in_header: int | None, affine: np.ndarray) -> int:
    """Return the voxel axis that is `stated`, or else the header's, or else the one from front to back."""
    letters = "".join(filter(str.isalpha, stated.lower()))
    if letters in _VOXEL_AXES:
        return _VOXEL_AXES[letters]
    if not stated and in_header is not None:
        return in_header
    if (world := _WORLD_AXES.get(letters if stated else "ap")) is None:
        raise UnusableScanError(f"its phase_encoding is {stated!r}: write i, j, k, AP, PA, LR or RL")
    return int(np.argmax(abs(affine[world, :3]) / voxel_sizes(affine)))


def read_dwi(path: str | Path, bval: str | Path, bvec: str | Path, phase_encoding: str = "") -> Series:
    """Read a 4D NIfTI file with FSL's gradient files."""
    with readable(path) as path:
        if path.is_dir():
            raise UnusableScanError("a diffusion series must be NIfTI: convert DICOM with dcm2niix")
        with opened(path) as image:
            count = math.prod(map(int, image.shape[3:]))
            if not 1 < count <= MAX_VOLUMES:
                raise UnusableScanError(
                    f"expected a 4D diffusion series of up to {MAX_VOLUMES} volumes, got shape {image.shape}"
                )
            check_shape(image.shape[:3])
            affine, notes = read_affine(image)
            gradients = read_gradients(bval, bvec, count, affine)
            numbers = tensor_volumes(gradients)
            if len(numbers) * math.prod(map(int, image.shape[:3])) > MAX_SAMPLES:
                raise UnusableScanError(f"its volumes hold over {MAX_SAMPLES:,} voxels, the limit")
            in_header = image.header.get_dim_info()[1] if hasattr(image.header, "get_dim_info") else None
            axis = phase_axis(phase_encoding, in_header, affine)
            volumes = read_volumes(image, numbers.tolist())
    np.maximum(np.nan_to_num(volumes, False, 0, 0, 0), 0, out=volumes)
    return Series(volumes, affine, gradients.select(numbers), numbers, axis, notes)
