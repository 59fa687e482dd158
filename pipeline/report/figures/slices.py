"""One scan's picture for the quality report: three rows of three planes."""

import io
from functools import cache

import numpy as np
from matplotlib import colormaps
from PIL import Image
from scipy import ndimage

from ....preprocessing import (
    GRID_CENTRE,
    Recipe,
    Visit,
    Volume,
    affine_of,
    blur,
    icbm_to,
    load_template,
    sample,
)

SIDE = 192
DIFFERENCE_RANGE = 0.25
MASK_COLOUR = (255, 150, 0)
TEMPLATE_COLOUR = (0, 210, 255)


def plane_points() -> np.ndarray:
    """Return each pixel's place in the template: axial, coronal and sagittal, through the ventricles."""
    up, right = np.meshgrid(SIDE / 2 - 0.5 - np.arange(SIDE), np.arange(SIDE) + 0.5 - SIDE / 2, indexing="ij")
    flat = np.zeros_like(up)
    planes = [(right, up, flat + 10), (right, flat, up), (flat + 10, right, up)]
    return np.hstack([np.stack(plane, axis=-1) for plane in planes]) + GRID_CENTRE


def _edge(region: np.ndarray) -> np.ndarray:
    return region & ~ndimage.binary_erosion(region)


@cache
def template_outline(recipe: Recipe) -> np.ndarray:
    """The edge of the template's grey and white matter together: the cortex's surface and the ventricles."""
    (grey, affine), (white, _) = load_template("grey"), load_template("white")
    return _edge(sample(blur(grey + white, affine, 1.5), icbm_to(recipe) @ affine, plane_points()) > 0.5)


def _grey(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.repeat(255 * ((values[..., None] - low) / max(high - low, 1e-6)).clip(0, 1), 3, axis=-1)


def scan_picture(visit: Visit, volume: Volume, other: Volume | None, recipe: Recipe) -> bytes:
    """Return a JPEG of the head with outlines, of the volume, and of the volume less `other`.

    The last two have the same scale for every scan, so that they can flicker and be compared.
    """
    points, grid, affine = plane_points(), affine_of(volume.image), volume.to_template @ visit.affine
    white = 0.8 if recipe.modality.is_fa else 1.7 * float(np.median(visit.head[visit.mask]))
    head = _grey(sample(visit.head, affine, points), 0, white)
    head[template_outline(recipe)] = TEMPLATE_COLOUR
    head[_edge(sample(volume.mask, grid, points) > 0.5)] = MASK_COLOUR
    voxels = volume.image.numpy()[0]
    change = voxels - (other or volume).image.numpy()[0]
    colours = colormaps["RdBu_r"](0.5 + sample(change, grid, points) / (2 * DIFFERENCE_RANGE))
    shown = _grey(sample(voxels - voxels.min(), grid, points), 0, recipe.modality.display_range)
    rows = head, shown, 255 * colours[..., :3]
    buffer = io.BytesIO()
    Image.fromarray(np.vstack(rows).astype(np.uint8)).save(buffer, "JPEG", quality=85, subsampling=0)
    return buffer.getvalue()
