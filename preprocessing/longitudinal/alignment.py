"""Aligning a subject's visits to each other, so that what differs between their volumes is the brain."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from ..algorithms.affine_fit import RIGID, Moving, Target, fit, rigid_part
from ..algorithms.sampling import blur, centred_affine, grid_points, in_view, low_pass, resample, sample
from ..algorithms.template_grid import mask_onto_grid, onto_grid
from ..recipe import Recipe
from ..template import GRID_CENTRE, GRID_SHAPE, grid_affine
from ..visit import Visit, Volume
from .bias_difference import log_bias_difference

# The subject's own space: upright like the template, but in true millimetres.
SPACING = 2.0
SHAPE = (92, 112, 96)
AFFINE = centred_affine(SHAPE, SPACING, GRID_CENTRE)
# Coarse to fine: every n-th voxel of that space, the smoothing and the tolerance in millimetres.
LEVELS = ((4, 4.0, 0.1), (2, 2.0, 0.02), (2, 1.2, 0.003))
# Together these make the CSF margin about 2 mm wide.
MARGIN_SIGMA_MM, MARGIN_GAIN = 1.5, 6
BRIGHT = 0.95
"""What is brighter than this share of the brain's median is no CSF."""
MIRROR_TOLERANCE = 0.05
"""A symmetric phantom fits its mirror image as well as itself, give or take noise."""


class AlignedVisits:
    """Visits moved rigidly onto their average. None is the reference, so their order does not matter.

    Attributes:
        poses: each visit's 4×4 map from the subject's space to its scanner's millimetres.
        heads: the visits in the subject's space, of `SHAPE`, each divided by its brain's median.
        mask, common_mask: the mean and the minimum of their brain masks there.
        in_all_views: where no visit's field of view cuts the head off.
    """

    def __init__(self, visits: Sequence[Visit]) -> None:
        self.visits = visits
        self.points = grid_points(SHAPE, AFFINE)
        self.poses = [rigid_part(np.linalg.inv(visit.to_template), GRID_CENTRE) for visit in visits]
        for level in LEVELS if len(visits) > 1 else ():
            self._refine(*level)
        masks = [self._sample(i, visit.mask, visit.affine) for i, visit in enumerate(visits)]
        self.mask, self.common_mask = np.mean(masks, axis=0), np.min(masks, axis=0)
        self.heads = [
            self._sample(i, *low_pass(visit.head, visit.affine, 2 * SPACING)) / _brain_median(visit)
            for i, visit in enumerate(visits)
        ]
        self.in_all_views = self._in_all_views(self.points)

    def _sample(
        self, index: int, voxels: np.ndarray, affine: np.ndarray, points: np.ndarray | None = None
    ) -> np.ndarray:
        """Sample an image in a visit's scanner space at points of the subject's space."""
        affine = np.linalg.inv(self.poses[index]) @ affine
        return sample(voxels, affine, self.points if points is None else points)

    def _in_all_views(self, points: np.ndarray) -> np.ndarray:
        views = zip(self.visits, self.poses, strict=True)
        return np.all([in_view(v.head.shape, np.linalg.inv(pose) @ v.affine, points) for v, pose in views], 0)

    def _refine(self, stride: int, sigma: float, tolerance: float) -> None:
        points = self.points[::stride, ::stride, ::stride].reshape(-1, 3)
        masks = [self._sample(i, visit.mask, visit.affine, points) for i, visit in enumerate(self.visits)]
        points = points[np.min(masks, axis=0) > 0.5]
        images = [Moving(visit.head / _brain_median(visit), visit.affine, sigma) for visit in self.visits]
        for _ in range(2):
            pairs = list(zip(images, self.poses, strict=True))
            average = np.mean([image.values(apply_affine(pose, points)) for image, pose in pairs], axis=0)
            self.poses = [fit(Target(points, average), *pair, RIGID, tolerance)[0] for pair in pairs]

    def agreement(self) -> np.ndarray:
        """Return the correlation of every two visits' local contrast inside the brain, as a matrix.

        It is 0 where one visit fits the other's mirror image better than the visit itself: a brain is
        so nearly symmetric that a flipped scan can correlate as well as a true visit years later.
        """
        inside = ndimage.binary_erosion((self.mask > 0.99) & self.in_all_views, iterations=2)
        inside &= inside[::-1].copy()
        detail = np.array([blur(head, AFFINE, 1.5) - blur(head, AFFINE, 5.0) for head in self.heads])
        both = np.nan_to_num(np.corrcoef(detail[:, inside], detail[:, ::-1][:, inside]))
        direct, mirrored = np.hsplit(both[: len(detail)], 2)
        return np.where(mirrored > direct + MIRROR_TOLERANCE, 0, direct)

    def mask_with_csf_margin(self) -> np.ndarray:
        """Return the mask and the CSF just outside it, so that it does not clip a receding surface.

        What is bright there in any visit, such as fat or a vessel, stays out: it would differ between visits.
        """
        near = np.minimum(MARGIN_GAIN * blur(self.mask, AFFINE, MARGIN_SIGMA_MM), 1)
        dark = np.clip((BRIGHT - np.max(self.heads, axis=0)) / 0.2, 0, 1)
        return np.maximum(self.mask, near * dark)

    def _bias_differences(self, to_template: np.ndarray) -> list[np.ndarray]:
        """Return each visit's bias field against the visits' mean, on the template grid."""
        tissue = (self.mask > 0.99) & self.in_all_views & (np.min(self.heads, axis=0) > 0.5)
        logs, affine = log_bias_difference(np.array(self.heads), tissue, AFFINE)
        return [np.exp(resample(each, to_template @ affine, GRID_SHAPE, grid_affine())) for each in logs]

    def finish(self, recipe: Recipe) -> list[Volume]:
        """Resample each visit once, with one mask and one affine to the template, and z-score it."""
        # What one visit lacks, by its field of view or by an earlier stripping, must be missing from all.
        # Else it would pass for change.
        stripped = recipe.modality.is_fa or "strip" in recipe.skip
        mask, kept = (self.common_mask,) * 2 if stripped else (self.mask, self.mask_with_csf_margin())
        mask, kept = (blur(each * self.in_all_views, AFFINE, 0.5) for each in (mask, kept))
        if len(self.visits) > 1:
            to_template = recipe.register(np.mean(self.heads, axis=0) * mask, AFFINE)
        else:
            to_template = self.visits[0].to_template @ self.poses[0]
        grid_mask = mask_onto_grid(mask, to_template @ AFFINE)
        grid_kept = onto_grid(kept, to_template @ AFFINE)
        # FA has no bias field: a smooth difference between its visits is the brain's.
        biases = np.ones(len(self.visits)) if recipe.modality.is_fa else self._bias_differences(to_template)
        volumes = []
        for visit, pose, bias in zip(self.visits, self.poses, biases, strict=True):
            scanner_to_template = to_template @ np.linalg.inv(pose)
            affine = scanner_to_template @ visit.affine
            native_kept = resample(kept, pose @ AFFINE, visit.head.shape, visit.affine)
            brain = onto_grid(visit.head * native_kept, affine)
            # The mask's edge falls differently on each visit's voxels; this ratio makes it the same edge.
            brain *= (grid_kept + 1e-3) / (onto_grid(native_kept, affine) + 1e-3)
            brain /= bias
            volumes.append(Volume.of(brain, grid_mask, scanner_to_template))
        return volumes


def _brain_median(visit: Visit) -> float:
    return float(np.median(visit.head[visit.mask]))


def finish_together(visits: Sequence[Visit], recipe: Recipe) -> list[Volume]:
    """Return the volumes of one subject's visits, in their order. A lone visit is treated like any other."""
    return AlignedVisits(visits).finish(recipe) if visits else []
