"""A simulated diffusion series with known tensors: the template's tissue, scanned as it moves."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from dipy.reconst.dti import fractional_anisotropy
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from lne.preprocessing import (
    GRID_CENTRE,
    Visit,
    as_nifti,
    centred_affine,
    grid_points,
    load_template,
    low_pass,
    sample,
)

SHAPE, SPACING = (52, 64, 52), 3.0
TO_TEMPLATE = from_matvec(1.1 * np.eye(3), -0.1 * np.array(GRID_CENTRE))
OBLIQUE = np.array([2, 2, 1]) / 3
# Of white matter, grey matter and fluid: the b0's signal, and diffusivity across and along in µm²/ms.
SIGNAL, ACROSS, ALONG = np.array([[700, 1000, 2000], [0.45, 0.8, 3.0], [1.45, 0.9, 3.0]])


class Phantom(NamedTuple):
    """The arguments of `read_dwi`, and on the series' grid the true FA, direction and white matter."""

    files: tuple[Path, Path, Path]
    fa: np.ndarray
    direction: np.ndarray
    white: np.ndarray


@cache
def _tissue() -> tuple[np.ndarray, np.ndarray]:
    (white, affine), (grey, _), (t1w, _) = map(load_template, ("white", "grey", "t1w"))
    maps = [low_pass(each * (t1w > 0), affine, 3.5) for each in (white, grey, (1 - white - grey).clip(0))]
    return np.array([voxels for voxels, _ in maps]), np.linalg.solve(TO_TEMPLATE, maps[0][1])


def _tensors(points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the signal, the two diffusivities and the direction. Fibres are oblique around the centre."""
    shares, offset = np.moveaxis(sample(*_tissue(), points), 0, -1), points - GRID_CENTRE
    far = np.clip(np.linalg.norm(offset, axis=-1, keepdims=True) / 20 - 1.5, 0, 1)
    direction = (1 - far) * OBLIQUE + far * np.sin(offset[..., [1, 2, 0]] / 15 + 1)
    direction /= np.linalg.norm(direction, axis=-1, keepdims=True)
    total = shares.sum(-1).clip(1e-6)
    return shares @ SIGNAL, shares @ ACROSS / total, shares @ ALONG / total, direction, shares[..., 0]


def t1w_visit(pose: np.ndarray) -> Visit:
    """Return the phantom's T1-weighted scan, moved by `pose`."""
    voxels, affine = low_pass(*load_template(), 2.7)
    return Visit(voxels, voxels > 0.15, pose @ np.linalg.solve(TO_TEMPLATE, affine), TO_TEMPLATE)


def bulge(points: np.ndarray) -> np.ndarray:
    """Return by how many millimetres to the front the signal at these points has been displaced."""
    places = {(0, 45, -10): 7.0, (45, -20, -20): -5.0, (-45, -20, -20): -5.0, (0, -70, 20): 3.0}
    return sum(size * np.exp(-np.square(points - at).sum(-1) / (2 * 25**2)) for at, size in places.items())


def write_phantom(
    folder: Path,
    *,
    directions: int = 20,
    motion: float = 1,
    distorted: bool = False,
    flip: bool = False,
    seed: int = 0,
) -> Phantom:
    """Write a b0 and so many volumes at b = 1000, with the noise of a b0 whose white matter has an SNR of 30.

    Args:
        motion: 1 is up to 3° and 2 mm on each axis, and eddy currents of up to 2 %.
        flip: store the first axis from right to left, which makes the determinant negative.
    """
    rng, affine = np.random.default_rng(seed), centred_affine(SHAPE, SPACING, GRID_CENTRE)
    affine = affine @ from_matvec(np.diag([-1, 1, 1]), [SHAPE[0] - 1, 0, 0]) if flip else affine
    height, turn = (np.arange(directions) + 0.5) / directions, np.arange(directions) * np.pi * (3 - 5**0.5)
    ring = np.sqrt(1 - height**2)
    vectors = np.vstack([[0, 0, 0], np.column_stack([ring * np.cos(turn), ring * np.sin(turn), height])])
    points, volumes = grid_points(SHAPE, affine), []
    origins = points - bulge(points)[..., None] * [0, 1, 0] * distorted
    pile_up = np.gradient(origins[..., 1], SPACING, axis=1)
    for vector in vectors:
        size = motion * vector.any()
        rotation = Rotation.from_rotvec(size * rng.uniform(-3, 3, 3), degrees=True).as_matrix()
        linear = (np.eye(3) + np.outer([0, 1, 0], 0.02 * size * vector)) @ rotation
        pose = from_matvec(linear, GRID_CENTRE - linear @ GRID_CENTRE + size * rng.uniform(-2, 2, 3))
        signal, across, along, direction, _ = _tensors(apply_affine(np.linalg.inv(pose), origins))
        decay = vector.any() * across + (along - across) * (direction @ rotation.T @ vector) ** 2
        real, imaginary = SIGNAL[0] / 30 * rng.standard_normal((2, *SHAPE))
        volumes.append(np.hypot(signal * np.exp(-decay) * pile_up / np.linalg.det(linear) + real, imaginary))

    files = (folder / "dwi.nii.gz", folder / "dwi.bval", folder / "dwi.bvec")
    as_nifti(np.stack(volumes, -1).astype(np.int16), affine, "scanner").to_filename(files[0])
    np.savetxt(files[1], [[5] + [1000] * directions], "%d")
    # FSL's first axis points left on this grid, whichever way the voxels are stored.
    np.savetxt(files[2], (vectors * [-1, 1, 1]).T, "%.6f")
    _, across, along, direction, white = _tensors(points)
    return Phantom(
        files, fractional_anisotropy(np.stack([along, across, across], -1)), direction, white > 0.9
    )
