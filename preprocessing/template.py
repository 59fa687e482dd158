"""The template, ICBM152 2009a symmetric, and the grid that volumes are stored on."""

from functools import cache
from typing import Literal, NamedTuple

import nibabel
import numpy as np
from nilearn import datasets

from .algorithms.sampling import blur, centred_affine

GRID_SIZE = 64
GRID_SPACING = 3.0
GRID_CENTRE = (0.0, -17.0, 6.0)
GRID_SHAPE = (GRID_SIZE,) * 3
FA_TEMPLATE = "FA"
"""Stands in for a template's path, and means `fa_template()`."""


class Template(NamedTuple):
    """A read-only image in MNI space, scaled to 0..1."""

    voxels: np.ndarray
    affine: np.ndarray


def grid_affine() -> np.ndarray:
    """Return the affine of every preprocessed volume. x = 0, the mirror plane, is its middle."""
    return centred_affine(GRID_SHAPE, GRID_SPACING, GRID_CENTRE)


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


@cache
def fa_template() -> Template:
    """Return FA as ICBM152's tissue maps suggest it: low in grey matter, and highest deep in the white."""
    (grey, affine), (white, _) = load_template("grey"), load_template("white")
    deep_white = blur(white, affine, 3.0) ** 2
    voxels = (0.05 + 0.09 * grey + white * (0.12 + 0.35 * deep_white)) * (load_template().voxels > 0)
    voxels.flags.writeable = False
    return Template(voxels, affine)


@cache
def template_at(path: str | None) -> Template:
    """Return the brain to register to: ICBM152, its FA, or a file that `place_template` made."""
    if path in (None, FA_TEMPLATE):
        return fa_template() if path else load_template()
    image = nibabel.Nifti1Image.from_filename(str(path))
    return Template(np.array(image.dataobj, dtype=np.float32, order="C"), image.affine)
