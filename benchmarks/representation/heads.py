"""Real heads, cleaned once and laid on a 2 mm grid in the template's space."""

from pathlib import Path

import numpy as np

from lne.pipeline.simulate.head import FIELD_SPACING, Head
from lne.pipeline.simulate.real_head import tissue_maps
from lne.pipeline.store import replacing
from lne.preprocessing import (
    GRID_CENTRE,
    AlignedVisits,
    Recipe,
    centred_affine,
    grid_points,
    read_scan,
    sample,
)
from lne.preprocessing.algorithms.sampling import resample
from lne.preprocessing.longitudinal import space

SHAPE = (96, 96, 96)
AFFINE = centred_affine(SHAPE, FIELD_SPACING, GRID_CENTRE)


def clean_head(image: str, path: Path) -> None:
    """Denoise, strip, correct and register as `lne preprocess` does, and keep the result in `path`."""
    if path.exists():
        return
    visit, points = Recipe().prepare(read_scan(image)), grid_points(SHAPE, AFFINE)
    affine, alone = visit.to_template @ visit.affine, AlignedVisits([visit])
    voxels = np.maximum(sample(visit.head, affine, points, order=3), 0) / np.median(visit.head[visit.mask])
    brain = resample(visit.mask, affine, SHAPE, AFFINE) > 0.5
    kept = resample(
        alone.mask_with_csf_margin(), visit.to_template @ alone.poses[0] @ space.AFFINE, SHAPE, AFFINE
    )
    with replacing(path) as partial:
        np.save(partial, np.array([voxels, kept, *tissue_maps(voxels, brain, points)], np.float32))


def read_head(path: Path) -> tuple[Head, np.ndarray]:
    """Return the head, whose typical tissue is 1, and the part of it that preprocessing keeps."""
    voxels, kept, ventricles, tissue, fluid = np.load(path)
    return Head(voxels, AFFINE, ventricles, tissue, fluid, AFFINE), kept
