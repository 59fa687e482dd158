"""Aligning a subject's visits to each other, so that what differs between their volumes is the brain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from ..algorithms.affine_fit import RIGID, Moving, Target, fit, rigid_part
from ..algorithms.sampling import blur, grid_points, in_view, low_pass, resample, sample
from ..recipe import Recipe
from ..template import GRID_CENTRE, GRID_SHAPE, centred_affine, grid_affine
from ..transforms.resample import mask_onto_grid, onto_grid
from ..visit import Visit, Volume
from .bias_difference import log_shading

# The subject's own space: upright like the template, but in true millimetres.
SPACING = 2.0
SHAPE = (92, 112, 96)
AFFINE = centred_affine(SHAPE, SPACING, GRID_CENTRE)
# Coarse to fine: every n-th voxel of that space, the smoothing and the tolerance in millimetres.
LEVELS = ((4, 4.0, 0.1), (2, 2.0, 0.02), (2, 1.2, 0.003))
# Together these reach about 2 mm past the mask.
RIM_SIGMA_MM, RIM_GAIN = 1.5, 6
BRIGHT = 0.95
"""As a share of the brain's median."""
MIRROR_MARGIN = 0.05
"""A symmetric phantom fits its mirror image as well as itself, give or take noise."""


class AlignedVisits:
    """Visits moved rigidly onto their average. None is the reference, so their order does not matter."""

    def __init__(self, visits: Sequence[Visit]) -> None:
        self.visits = visits
        self.points = grid_points(SHAPE, AFFINE)
        self.poses = [rigid_part(np.linalg.inv(visit.to_template), GRID_CENTRE) for visit in visits]
        for level in LEVELS if len(visits) > 1 else ():
            self._refine(*level)
        masks = [self._view(i, visit.mask, visit.affine) for i, visit in enumerate(visits)]
        self.mask, self.common_mask = np.mean(masks, axis=0), np.min(masks, axis=0)
        self.heads = [
            self._view(i, *low_pass(visit.head, visit.affine, 2 * SPACING)) / _level(visit)
            for i, visit in enumerate(visits)
        ]
        self.seen_by_all = self._seen_by_all(self.points)

    def _view(
        self, index: int, voxels: np.ndarray, affine: np.ndarray, points: np.ndarray | None = None
    ) -> np.ndarray:
        """Sample an image in a visit's scanner space at points of the subject's space."""
        affine = np.linalg.inv(self.poses[index]) @ affine
        return sample(voxels, affine, self.points if points is None else points)

    def _seen_by_all(self, points: np.ndarray) -> np.ndarray:
        views = zip(self.visits, self.poses, strict=True)
        return np.all([in_view(v.head.shape, np.linalg.inv(pose) @ v.affine, points) for v, pose in views], 0)

    def _refine(self, stride: int, sigma: float, tolerance: float) -> None:
        points = self.points[::stride, ::stride, ::stride].reshape(-1, 3)
        masks = [self._view(i, visit.mask, visit.affine, points) for i, visit in enumerate(self.visits)]
        points = points[np.min(masks, axis=0) > 0.5]
        images = [Moving(visit.head / _level(visit), visit.affine, sigma) for visit in self.visits]
        for _ in range(2):
            pairs = list(zip(images, self.poses, strict=True))
            average = np.mean([image.values(apply_affine(pose, points)) for image, pose in pairs], axis=0)
            self.poses = [fit(Target(points, average), *pair, RIGID, tolerance)[0] for pair in pairs]

    def agreement(self) -> np.ndarray:
        """Return the correlation of every two visits' local contrast inside the brain, as a matrix.

        It is 0 where one visit fits the other's mirror image better than the visit itself: a brain is
        so nearly symmetric that a flipped scan can correlate as well as a true visit years later.
        """
        inside = ndimage.binary_erosion((self.mask > 0.99) & self.seen_by_all, iterations=2)
        inside &= inside[::-1].copy()
        detail = np.array([blur(head, AFFINE, 1.5) - blur(head, AFFINE, 5.0) for head in self.heads])
        both = np.nan_to_num(np.corrcoef(detail[:, inside], detail[:, ::-1][:, inside]))
        direct, mirrored = np.hsplit(both[: len(detail)], 2)
        return np.where(mirrored > direct + MIRROR_MARGIN, 0, direct)

    def with_rim(self) -> np.ndarray:
        """Return the mask and the fluid just outside it, so that it does not clip a receding surface.

        What is bright there in any visit, such as fat or a vessel, stays out: it would differ between visits.
        """
        near = np.minimum(RIM_GAIN * blur(self.mask, AFFINE, RIM_SIGMA_MM), 1)
        dark = np.clip((BRIGHT - np.max(self.heads, axis=0)) / 0.2, 0, 1)
        return np.maximum(self.mask, near * dark)

    def _shadings(self, to_template: np.ndarray) -> list[Any]:
        tissue = (self.mask > 0.99) & self.seen_by_all & (np.min(self.heads, axis=0) > 0.5)
        logs, affine = log_shading(np.array(self.heads), tissue, AFFINE)
        return [np.exp(resample(each, to_template @ affine, GRID_SHAPE, grid_affine())) for each in logs]

    def finish(self, recipe: Recipe) -> list[Volume]:
        """Resample each visit once, with one mask and one affine to the template, and z-score it."""
        # What one visit lacks, by its field of view or by an earlier stripping, must be missing from all.
        # Else it would pass for change.
        stripped = recipe.modality.is_fa or "strip" in recipe.skip
        mask, kept = (self.common_mask,) * 2 if stripped else (self.mask, self.with_rim())
        mask, kept = (blur(each * self.seen_by_all, AFFINE, 0.5) for each in (mask, kept))
        if len(self.visits) > 1:
            to_template = recipe.register(np.mean(self.heads, axis=0) * mask, AFFINE)
        else:
            to_template = self.visits[0].to_template @ self.poses[0]
        grid_mask, grid_kept = (
            mask_onto_grid(mask, to_template @ AFFINE),
            onto_grid(kept, to_template @ AFFINE),
        )
        # FA has no shading: a smooth difference between its visits is the brain's.
        shadings = (
            [np.float32(1)] * len(self.visits) if recipe.modality.is_fa else self._shadings(to_template)
        )
        volumes = []
        for visit, pose, shading in zip(self.visits, self.poses, shadings, strict=True):
            scanner_to_template = to_template @ np.linalg.inv(pose)
            affine = scanner_to_template @ visit.affine
            own_kept = resample(kept, pose @ AFFINE, visit.head.shape, visit.affine)
            brain = onto_grid(visit.head * own_kept, affine)
            # The mask's edge falls differently on each visit's voxels; this ratio makes it the same edge.
            brain *= (grid_kept + 1e-3) / (onto_grid(own_kept, affine) + 1e-3)
            brain /= shading
            volumes.append(Volume.of(brain, grid_mask, scanner_to_template))
        return volumes


def _level(visit: Visit) -> float:
    return float(np.median(visit.head[visit.mask]))


def finish_together(visits: Sequence[Visit], recipe: Recipe) -> list[Volume]:
    """Return the volumes of one subject's visits, in their order. A lone visit is treated like any other."""
    return AlignedVisits(visits).finish(recipe) if visits else []
