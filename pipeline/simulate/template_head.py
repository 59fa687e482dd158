"""Distinct heads made from the template, which is a bare brain: skull, scalp and neck are drawn on."""

from functools import cache

import numpy as np
from scipy import ndimage

from ...preprocessing import blur, centred_affine, grid_points, load_template, low_pass, sample
from .ageing import Ageing
from .deformation import displace, flow, individual_shape
from .head import FIELD_SPACING, Head
from .rates import log_changes

SHAPE = (96, 120, 120)
CENTRE = (0.0, -15.0, -15.0)
AFFINE = centred_affine(SHAPE, FIELD_SPACING, CENTRE)
TEMPLATE_AGE = 35.0
# Outwards from the brain: each layer's outer distance in millimetres, and its intensity beside tissue's 1.
LAYERS = {"fluid": (3, 0.3), "bone": (8, 0.12), "fat": (12, 1.5), "skin": (15, 0.7)}
MUSCLE = 0.6


def _on_grid(voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return sample(*low_pass(voxels.astype(np.float32), affine, FIELD_SPACING), grid_points(SHAPE, AFFINE))


@cache
def _tissue_and_brain() -> tuple[np.ndarray, np.ndarray]:
    voxels, affine = load_template()
    tissue = np.clip(load_template("grey").voxels + load_template("white").voxels, 0, 1) * (voxels > 0)
    return _on_grid(tissue, affine), _on_grid(voxels > 0, affine)


@cache
def ventricle_region() -> tuple[np.ndarray, np.ndarray]:
    """Return the part of MNI space whose fluid is lateral ventricle, however wide, and its affine."""
    tissue, brain = _tissue_and_brain()
    x, y, z = np.moveaxis(grid_points(SHAPE, AFFINE), -1, 0)
    fluid = (tissue < 0.5) & (brain > 0.5)
    # The box leaves out the cisterns under the splenium, which touch the ventricles at this voxel size.
    deep = ndimage.distance_transform_edt(brain > 0.5, FIELD_SPACING) > 16
    labels, _ = ndimage.label(fluid & deep & (abs(x) > 2) & (z > 0) & ~((abs(x) < 14) & (y < -20) & (z < 16)))
    sizes = np.bincount(labels.ravel())[1:]
    ventricles = np.isin(labels, 1 + np.argsort(sizes)[-2:])
    to_ventricles = ndimage.distance_transform_edt(~ventricles, FIELD_SPACING)
    to_others = ndimage.distance_transform_edt(~(fluid & (to_ventricles > 4)), FIELD_SPACING)
    return ((to_ventricles < 12) & (to_ventricles < 2 * to_others)).astype(np.float32), AFFINE


def _ellipsoid(points: np.ndarray, centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
    return (((points - centre) / radii) ** 2).sum(axis=-1) < 1


@cache
def _template_with_scalp() -> Head:
    tissue, brain = _tissue_and_brain()
    points = grid_points(SHAPE, AFFINE)
    distance = ndimage.distance_transform_edt(brain < 0.5, FIELD_SPACING) - FIELD_SPACING / 2
    neck = _ellipsoid(points, (0, -30, -110), (58, 62, 110))
    face = _ellipsoid(points, (0, 30, -60), (62, 55, 60))
    depth = ndimage.distance_transform_edt(neck | face | (distance < LAYERS["skin"][0]), FIELD_SPACING)
    outside = np.select([depth == 0, depth < 3, depth < 7], [0, LAYERS["skin"][1], LAYERS["fat"][1]], MUSCLE)
    for name in ("bone", "fluid"):
        outside[distance < LAYERS[name][0]] = LAYERS[name][1]
    template = _on_grid(*load_template())
    voxels = template / np.median(template[tissue > 0.9]) + (1 - brain) * blur(outside, AFFINE, 1.0)
    csf = (1 - tissue) * (distance < LAYERS["fluid"][0])
    ventricles = csf * ventricle_region()[0]
    return Head(voxels.astype(np.float32), AFFINE, ventricles, tissue, csf - ventricles, AFFINE)


def template_head(brain_age: float, rng: np.random.Generator) -> Head:
    """Return a head of its own size, proportions and folds, with the atrophy typical of `brain_age`."""
    template = _template_with_scalp()
    points = individual_shape(SHAPE, CENTRE, rng)
    velocity = Ageing(template, rng).velocity(log_changes(TEMPLATE_AGE, brain_age))
    points = displace(points, flow(-velocity), AFFINE)
    voxels = np.maximum(sample(template.voxels, AFFINE, points, order=3), 0)
    maps = np.array([template.ventricles, template.tissue, template.fluid], np.float32)
    ventricles, tissue, fluid = sample(maps, AFFINE, points)
    return Head(voxels, AFFINE, ventricles, tissue, fluid, AFFINE)
