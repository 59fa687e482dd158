"""Susceptibility distortion, from a b0's fit to a T1-weighted scan: rigid, then along the phase encoding."""

import numpy as np
import torch
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..algorithms.masks import bounding_box, dilate
from ..algorithms.sampling import grid_points, in_view, low_pass, resample, sample
from ..errors import UnusableScanError
from ..visit import Visit
from .mutual_information import Image, fit_by_mutual_information

MIN_INFORMATION = 0.1
MARGIN_MM = 6.0
SPACING_MM = 3.0
KNOT_SPACING_MM = 15.0
STIFFNESS = 1.0
FIT_STEPS = 30
WINDOW = 7
"""The edge, in samples, of the cubes in which the two images are correlated."""


def register_t1w(t1w: Visit, b0: np.ndarray, affine: np.ndarray, brain: np.ndarray) -> np.ndarray:
    """Return the map from the T1-weighted scan's millimetres to the b0's. `brain` is the b0's, roughly."""
    # The headers need not agree: the two may have been scanned apart.
    b0_centre = grid_points(brain.shape, affine)[brain].mean(0)
    shift = b0_centre - grid_points(t1w.mask.shape, t1w.affine)[t1w.mask].mean(0)
    region = dilate(t1w.mask, t1w.affine, MARGIN_MM)
    matrix, information = fit_by_mutual_information(
        Image(t1w.head, t1w.affine), region, Image(b0, affine), shift
    )
    if information < MIN_INFORMATION:
        raise UnusableScanError(f"its b0 does not match its T1w (mutual information {information:.2f})")
    return matrix


def _match_contrast(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Return what each `fixed` intensity is, on average, in the `moving` samples of the same points."""
    bins = np.array_split(np.argsort(fixed, kind="stable"), 24)
    return np.interp(fixed, [fixed[each].mean() for each in bins], [moving[each].mean() for each in bins])


def _local_correlation(first: Tensor, second: Tensor, inside: Tensor) -> Tensor:
    sums = torch.stack([inside, first, second, first**2, second**2, first * second]) * inside
    for _ in range(3):
        places = torch.arange(sums.shape[1])
        sums = torch.tensordot(sums, (abs(places[:, None] - places) <= WINDOW // 2).float(), ([1], [0]))
    a, b, aa, bb, ab = sums[1:] / sums[0].clamp(min=1)
    return (((ab - a * b) / ((aa - a * a + 1e-3) * (bb - b * b + 1e-3)).sqrt()) * inside).sum() / inside.sum()


def displacement_field(
    t1w: Visit, to_b0: np.ndarray, b0: np.ndarray, affine: np.ndarray, axis: int
) -> np.ndarray:
    """Return, on the b0's grid, by how many voxels along `axis` each place's signal has been displaced.

    The field is a spline. It makes the b0, with its pile-up undone, look locally like the T1-weighted
    scan in the b0's contrast.
    """
    brain = resample(t1w.mask, to_b0 @ t1w.affine, b0.shape, affine) > 0.5
    box, sizes = bounding_box(brain, 3), voxel_sizes(affine)
    steps = np.maximum(SPACING_MM / sizes, 1)
    grid = affine @ from_matvec(np.diag(steps), [span.start for span in box])
    shape = tuple(int(size / step) for size, step in zip(brain[box].shape, steps, strict=True))
    resolution = max(SPACING_MM, *sizes, *voxel_sizes(t1w.affine))
    points = grid_points(shape, grid)
    inside = (sample(t1w.mask, to_b0 @ t1w.affine, points) > 0.5) & in_view(b0.shape, affine, points)
    moving = sample(*low_pass(b0, affine, resolution), points)
    moving /= np.median(moving[inside])
    fixed = sample(*low_pass(t1w.head, to_b0 @ t1w.affine, resolution), points)
    fixed[inside] = _match_contrast(fixed[inside], moving[inside])

    field = _fit_spline(fixed, moving, inside, sizes * steps, axis)
    indices = np.moveaxis(apply_affine(np.linalg.inv(grid), grid_points(b0.shape, affine)), -1, 0)
    return ndimage.map_coordinates(field, indices, order=1, mode="nearest") * steps[axis]


def _fit_spline(
    fixed: np.ndarray, moving: np.ndarray, inside: np.ndarray, spacing: np.ndarray, axis: int
) -> np.ndarray:
    """Return the smooth displacement along `axis`, in samples, that best matches `moving` to `fixed`."""
    shape = fixed.shape
    knots = torch.zeros([int(each) + 3 for each in spacing * shape / KNOT_SPACING_MM], requires_grad=True)
    splines = [
        torch.tensor(ndimage.zoom(np.eye(count), (1, size / count), prefilter=False, mode="nearest")).float()
        for count, size in zip(knots.shape, shape, strict=True)
    ]
    source, target, mask = (torch.from_numpy(each).float() for each in (moving, fixed * inside, inside))
    unit = functional.affine_grid(torch.eye(3, 4)[None], [1, 1, *shape], align_corners=False)
    along = torch.eye(3)[2 - axis] * 2 / shape[axis]

    def field() -> Tensor:
        values = knots
        for spline in splines:
            values = torch.tensordot(values, spline, ([0], [0]))
        return values

    optimizer = torch.optim.LBFGS([knots], max_iter=FIT_STEPS, line_search_fn="strong_wolfe")

    def cost() -> Tensor:
        optimizer.zero_grad()
        shift = field()
        slopes = torch.gradient(shift)
        places = unit + shift[..., None] * along
        moved = functional.grid_sample(source[None, None], places, align_corners=False)
        in_millimetres = (slope * spacing[axis] / size for slope, size in zip(slopes, spacing, strict=True))
        roughness = sum(slope.square().mean() for slope in in_millimetres)
        loss = STIFFNESS * roughness - _local_correlation(moved[0, 0] * (1 + slopes[axis]), target, mask)
        (1000 * loss).backward()
        return 1000 * loss

    with torch.enable_grad():
        optimizer.step(cost)
    return field().detach().numpy()
