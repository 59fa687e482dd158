"""Rigid registration of images of different contrast, such as a b0 and a T1-weighted scan, by ITK."""

from typing import Any, NamedTuple

import numpy as np
import SimpleITK
from nibabel.affines import from_matvec

from ..algorithms.sampling import centred_affine, grid_points, in_view, low_pass, sample

SPACING_MM = 2.0
SAMPLES = 30_000


class Image(NamedTuple):
    """Voxels and their map to RAS millimetres."""

    voxels: np.ndarray
    affine: np.ndarray


def _on_grid(image: Image, points: np.ndarray, region: np.ndarray | bool = True) -> tuple[Any, Any]:
    """Return ITK images of the voxels and of where they are valid. Their axes are RAS, in ITK's name LPS."""
    voxels = sample(*low_pass(*image, 1.5 * SPACING_MM), points)
    valid = in_view(image.voxels.shape, image.affine, points) & region
    arrays = voxels.clip(0, np.quantile(voxels[valid], 0.995)).astype(np.float32), valid.astype(np.uint8)
    values, mask = (SimpleITK.GetImageFromArray(each.T) for each in arrays)
    for each in (values, mask):
        each.SetSpacing([SPACING_MM] * 3)
        each.SetOrigin(points[0, 0, 0].tolist())
    return values, mask


def fit_by_mutual_information(
    fixed: Image, region: np.ndarray, moving: Image, shift: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the rigid map from `fixed` into `moving` with the most mutual information, and that in nats.

    Args:
        region: on the fixed grid, where to compare them.
        shift: the translation to start from.
    """
    inside = grid_points(region.shape, fixed.affine)[region]
    centre = (inside.min(0) + inside.max(0)) / 2
    shape = tuple(int(each) + 8 for each in np.ptp(inside, axis=0) / SPACING_MM)
    points = grid_points(shape, centred_affine(shape, SPACING_MM, tuple(centre)))
    target, target_mask = _on_grid(fixed, points, sample(region, fixed.affine, points) > 0.5)
    source, source_mask = _on_grid(moving, points + shift)
    transform = SimpleITK.Euler3DTransform(centre.tolist(), 0, 0, 0, shift.tolist())
    method = SimpleITK.ImageRegistrationMethod()
    # Several threads would add their sums in an order that varies.
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricFixedMask(target_mask)
    method.SetMetricMovingMask(source_mask)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([1, min(2 * SAMPLES / np.prod(shape), 1)], seed=1)
    method.SetShrinkFactorsPerLevel([3, 1])
    method.SetSmoothingSigmasPerLevel([3, 0])
    method.SetInterpolator(SimpleITK.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(1.0, 0.02, 80, 0.6, 1e-8)
    method.SetOptimizerScales([60.0**2] * 3 + [1.0] * 3)
    method.SetInitialTransform(transform)
    method.Execute(target, source)
    rotation = np.reshape(transform.GetMatrix(), (3, 3))
    return from_matvec(rotation, transform.TransformPoint((0, 0, 0))), -method.GetMetricValue()
