"""A series' b-values and directions, from FSL's bval and bvec files."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from nibabel.affines import voxel_sizes

from ..errors import UnusableScanError

B0_UP_TO = 50
"""In s/mm². Scanners write 5 or 10 for a volume without diffusion weighting."""
MIN_B = 500
B_CEILINGS = (1300, 1800, 2700, np.inf)
"""The tensor describes low b-values best, so the lowest ceiling that leaves enough directions is used."""
MAX_CONDITION = 10
MAX_FILE_BYTES = 2**20


class Gradients(NamedTuple):
    """Each volume's b-value (N,), 0 for a b0, and its direction (N, 3) in the scanner's RAS axes."""

    values: np.ndarray
    vectors: np.ndarray

    def select(self, volumes: np.ndarray) -> "Gradients":
        """Return the gradients of some volumes, by their indices or a boolean mask."""
        return Gradients(self.values[volumes], self.vectors[volumes])

    @property
    def is_b0(self) -> np.ndarray:
        """Which volumes (N,) have no diffusion weighting."""
        return self.values == 0

    def design(self) -> np.ndarray:
        """Return (N, 7): the log signal is this times a tensor's six entries and the log of the b0."""
        x, y, z = self.vectors.T
        products = np.column_stack([x * x, y * y, z * z, 2**0.5 * x * y, 2**0.5 * x * z, 2**0.5 * y * z])
        return np.column_stack([-self.values[:, None] / 1000 * products, np.ones(len(x))])

    def can_fit_tensor(self) -> bool:
        """Tell whether there is a b0, and six well-spread directions with enough weighting."""
        strong = self.design()[self.values >= MIN_B, :6]
        return bool(self.is_b0.any() and len(strong) >= 6 and np.linalg.cond(strong) < MAX_CONDITION)


def _numbers(path: Path, kind: str) -> np.ndarray:
    if not path.is_file():
        raise UnusableScanError(
            f"its {kind} file is missing: give it the image's name, or name it in the column {kind}"
        )
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError
        lines = path.read_text("utf-8-sig").replace(",", " ").replace(";", " ").splitlines()
        return np.nan_to_num(np.array([line.split() for line in lines if line.split()], float, ndmin=2))
    except (OSError, ValueError) as error:
        raise UnusableScanError(f"its {kind} file cannot be read as a table of numbers") from error


def read_gradients(bval: str | Path, bvec: str | Path, volumes: int, affine: np.ndarray) -> Gradients:
    """Read FSL's two files, in rows or columns. A trace image, having no direction, gets the b-value NaN."""
    values, vectors = _numbers(Path(bval), "bval"), _numbers(Path(bvec), "bvec")
    if 1 not in values.shape or values.size != volumes:
        raise UnusableScanError(f"its bval file has {values.size} numbers for {volumes} volumes")
    if vectors.shape not in ((3, volumes), (volumes, 3)):
        raise UnusableScanError(
            f"its bvec file has {' × '.join(map(str, vectors.shape))} numbers, not 3 × {volumes} volumes"
        )
    values, vectors = values.ravel(), vectors.T if len(vectors) == 3 else vectors
    lengths = np.linalg.norm(vectors, axis=1)
    if (values < 0).any() or (lengths[values > B0_UP_TO] > 1.1).any():
        raise UnusableScanError("its bval file has negative values, or its bvec file vectors longer than 1")
    # Some scanners give one b-value to all shells, and shorter vectors to the lower ones.
    scaled = values * np.where(abs(lengths - 1) > 0.05, lengths**2, 1)
    values = np.where((values > B0_UP_TO) & (lengths == 0), np.nan, scaled * (scaled > B0_UP_TO))
    # FSL's vectors lie along the voxel axes of the image as FSL stores it: with a negative determinant.
    axes = affine[:3, :3] / voxel_sizes(affine) * [-np.sign(np.linalg.det(affine)), 1, 1]
    vectors = vectors @ axes.T
    return Gradients(values, vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def tensor_volumes(gradients: Gradients) -> np.ndarray:
    """Return the numbers of the volumes to fit the tensor to: the b0s and the lowest shells that suffice."""
    if not gradients.is_b0.any():
        raise UnusableScanError(f"it has no b0: no b-value is {B0_UP_TO} or less")
    for ceiling in B_CEILINGS:
        volumes = np.flatnonzero(gradients.values <= ceiling)
        if gradients.select(volumes).can_fit_tensor():
            return volumes
    raise UnusableScanError(
        f"it has too few directions: a tensor needs 6 that are well spread, at b-values of {MIN_B} s/mm² or "
        f"more, and its {(gradients.values >= MIN_B).sum()} such volumes do not give them"
    )
