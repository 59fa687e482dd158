"""Fitting a b0 to the same visit's T1-weighted scan: rigidly, then along the phase-encoding axis."""

import numpy as np
import torch
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..algorithms.sampling import grid_points, in_view, low_pass, resample, sample
from ..errors import UnusableScanError
from ..scan import bounding_box
from ..visit import Visit
from .brain import within
from .contrasts import Placed, fit_across

MIN_INFORMATION = 0.1
RIM_MM = 6.0
SPACING_MM = 3.0
KNOT_SPACING_MM = 15.0
STIFFNESS = 1.0
FIT_STEPS = 30
WINDOW = 7
"""The edge, in samples, of the cubes in which the two images are correlated."""


def fit_rigidly(t1w: Visit, b0: np.ndarray, affine: np.ndarray, brain: np.ndarray) -> np.ndarray:
    """Return the map from the T1-weighted scan's millimetres to the b0's. `brain` is the b0's, roughly."""
    # The headers need not agree: the two may have been scanned apart.
    shift = grid_points(brain.shape, affine)[brain].mean(0) - grid_points(t1w.mask.shape, t1w.affine)[
        t1w.mask
    ].mean(0)
    region = within(t1w.mask, t1w.affine, RIM_MM)
    matrix, information = fit_across(Placed(t1w.head, t1w.affine), region, Placed(b0, affine), shift)
    if information < MIN_INFORMATION:
        raise UnusableScanError(f"its b0 does not match its T1w (mutual information {information:.2f})")
    return matrix


def _translated(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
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


def susceptibility(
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
    fixed[inside] = _translated(fixed[inside], moving[inside])

    spacing = sizes * steps
    knots = torch.zeros([int(each) + 3 for each in shape * spacing / KNOT_SPACING_MM], requires_grad=True)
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
        moved = functional.grid_sample(
            source[None, None], unit + shift[..., None] * along, align_corners=False
        )
        rough = sum(
            (slope * spacing[axis] / size).square().mean()
            for slope, size in zip(slopes, spacing, strict=True)
        )
        loss = STIFFNESS * rough - _local_correlation(moved[0, 0] * (1 + slopes[axis]), target, mask)
        (1000 * loss).backward()
        return 1000 * loss

    with torch.enable_grad():
        optimizer.step(cost)
    indices = np.moveaxis(apply_affine(np.linalg.inv(grid), grid_points(b0.shape, affine)), -1, 0)
    return ndimage.map_coordinates(field().detach().numpy(), indices, order=1, mode="nearest") * steps[axis]
