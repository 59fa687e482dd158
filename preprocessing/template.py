"""The template, ICBM152 2009a symmetric, and the grid that volumes are stored on."""

from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

import nibabel
import numpy as np
from nilearn import datasets

from .algorithms.device import cached_on_cpu
from .algorithms.sampling import blur, centred_affine

GRID_SIZE = 64
GRID_SPACING = 3.0
GRID_CENTRE = (0.0, -17.0, 6.0)
GRID_SHAPE = (GRID_SIZE,) * 3
GRID_MM = GRID_SIZE * GRID_SPACING
VOLUME_SIZES = (64, 96, 128)
"""The edges, in voxels, of the cubes that can be stored and trained on. Each spans `GRID_MM`."""
FA_TEMPLATE = "FA"
"""Stands in for a template's path, and means `fa_template()`."""
Mode = str | int
_ORDERS: dict[Mode, int] = {
    **dict.fromkeys(["nearest", "nearest-exact", 0], 0),
    **dict.fromkeys(["bilinear", "trilinear", "linear", 1], 1),
    **dict.fromkeys(["bicubic", "cubic", 3], 3),
}


class Template(NamedTuple):
    """A read-only image in MNI space, scaled to 0..1. It equals only itself, so that it can key a cache."""

    voxels: np.ndarray
    affine: np.ndarray

    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other


AnyTemplate = str | Template | None


class Grid(NamedTuple):
    """RAS voxels in MNI space, centred on `GRID_CENTRE`, so that x = 0 is their mirror plane.

    Attributes:
        order: of the spline that a scan is sampled with. 0 takes the nearest voxel.
    """

    shape: tuple[int, ...] = GRID_SHAPE
    spacing: tuple[float, ...] = (GRID_SPACING,) * 3
    order: int = 3

    @staticmethod
    def of(
        spacing: float | Sequence[float] | None = None,
        spatial_size: int | Sequence[int] | None = None,
        mode: Mode = "cubic",
    ) -> "Grid":
        """Return the grid with one value or three of each. What is not given is chosen to span 192 mm.

        Example:
            >>> Grid.of(spacing=1).shape, Grid.of(spatial_size=96).spacing
            ((192, 192, 192), (2.0, 2.0, 2.0))
        """
        if spacing is None:
            spacing = GRID_SPACING if spatial_size is None else (GRID_MM / _three(spatial_size)).tolist()
        steps = _three(spacing)
        shape = np.ceil(GRID_MM / steps) if spatial_size is None else _three(spatial_size)
        if (shape % 1).any():
            raise ValueError(f"spatial_size must be whole numbers, got {spatial_size}")
        return Grid(tuple(shape.astype(int).tolist()), tuple(steps.tolist()), spline_order(mode))

    @property
    def affine(self) -> np.ndarray:
        """The map from its voxels to the template's millimetres."""
        return centred_affine(self.shape, np.array(self.spacing), GRID_CENTRE)


GRID = Grid()


def _three(given: float | Sequence[float]) -> np.ndarray:
    values = np.array(given, float)
    if values.shape not in ((), (3,)) or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"spacing and spatial_size take one positive number or three, got {given}")
    return np.broadcast_to(values, 3)


def spline_order(mode: Mode) -> int:
    """Return the order of the spline that MONAI calls `mode`."""
    if not isinstance(mode, Mode) or mode not in _ORDERS:
        raise ValueError(f"mode must be one of {list(_ORDERS)}, got {mode!r}")
    return _ORDERS[mode]


def grid_affine(size: int = GRID_SIZE) -> np.ndarray:
    """Return the affine of a stored volume with this edge. The default has 64³ voxels of 3 mm."""
    return Grid.of(spatial_size=size).affine


def is_stored_grid(shape: tuple[int, ...], affine: np.ndarray) -> bool:
    """Tell whether an image lies on one of the grids that volumes are stored on."""
    is_cube = any(shape == (size,) * 3 for size in VOLUME_SIZES)
    return is_cube and np.allclose(affine, grid_affine(shape[0]), atol=1e-3)


@cache
def load_template(kind: Literal["t1w", "grey", "white"] = "t1w") -> Template:
    """Return the skull-stripped T1-weighted template or a tissue map, from nilearn's own files."""
    loaders = {
        "t1w": datasets.load_mni152_template,
        "grey": datasets.load_mni152_gm_template,
        "white": datasets.load_mni152_wm_template,
    }
    image = loaders[kind]()
    voxels = np.array(image.dataobj, dtype=np.float32, order="C")
    voxels.flags.writeable = False
    return Template(voxels, image.affine)


@cached_on_cpu
def fa_template() -> Template:
    """Return FA as ICBM152's tissue maps suggest it: low in grey matter, and highest deep in the white."""
    (grey, affine), (white, _) = load_template("grey"), load_template("white")
    deep_white = blur(white, affine, 3.0) ** 2
    voxels = (0.05 + 0.09 * grey + white * (0.12 + 0.35 * deep_white)) * (load_template().voxels > 0)
    voxels.flags.writeable = False
    return Template(voxels, affine)


@cache
def template_at(path: AnyTemplate) -> Template:
    """Return the brain to register to: ICBM152, its FA, or what `place_template` made, or its file."""
    if isinstance(path, Template):
        return path
    if path in (None, FA_TEMPLATE):
        return fa_template() if path else load_template()
    image = nibabel.Nifti1Image.from_filename(str(path))
    return Template(np.array(image.dataobj, dtype=np.float32, order="C"), image.affine)
