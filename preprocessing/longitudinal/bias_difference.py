"""The difference in bias field between aligned visits, told apart from change in the brain."""

import numpy as np

from ..algorithms.sampling import blur_and_thin, resample

SIGMA_MM = 12.0
NODE_SPACING_MM = 8.0
ROUNDS = 3


def log_bias_difference(
    heads: np.ndarray, tissue: np.ndarray, affine: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log bias fields of (N, X, Y, Z) heads against their geometric mean, and their affine.

    Tissue that has shifted by a small u changes brightness by u·∇I, which a plain local mean would take for
    bias and divide out. So around each node, a visit's departure from the mean is regressed on a constant
    and on ∇I, and only the constant is bias. Steep edges, where u need not be smooth, weigh little.
    Each round fits what the last left over, which corrects the error at the brain's surface, and gives less
    weight to voxels that fit badly, such as a new lesion's.
    """
    logs = np.log(np.maximum(heads, 0.01))
    mean = logs.mean(axis=0)
    regressors = np.stack([np.ones_like(mean), *np.gradient(mean)])
    # The heads are smooth, so every other voxel says as much.
    residuals = (logs - mean)[:, ::2, ::2, ::2].copy()
    regressors, tissue = regressors[:, ::2, ::2, ::2].copy(), tissue[::2, ::2, ::2].copy()
    affine, fields = affine @ np.diag([2, 2, 2, 1]), np.zeros_like(residuals)
    slope = np.linalg.norm(regressors[1:], axis=0)
    weights = flatness = tissue / (1 + (slope / (np.median(slope[tissue]) + 1e-6)) ** 2)
    nodes = blur_and_thin(weights, affine, SIGMA_MM, NODE_SPACING_MM)[1]

    def local_sums(values: np.ndarray) -> np.ndarray:
        sums = [blur_and_thin(values * each, affine, SIGMA_MM, NODE_SPACING_MM)[0] for each in regressors]
        return np.stack(sums, axis=-1)

    for _ in range(ROUNDS):
        normal = np.stack([local_sums(weights * each) for each in regressors], axis=-1)
        # The ridge leaves no bias where there is no tissue, and no shift where there is no edge.
        inverse = np.linalg.inv(normal + np.diag([1e-4, 1e-6, 1e-6, 1e-6]))
        for residual, field in zip(residuals, fields, strict=True):
            at_nodes = np.einsum("...ij,...j->i...", inverse, local_sums(weights * residual))
            coefficients = resample(at_nodes, nodes, tissue.shape, affine)
            field += coefficients[0]
            residual -= (coefficients * regressors).sum(axis=0)
        misfit = np.abs(residuals).max(axis=0)
        weights = flatness / (1 + (misfit / (3 * np.median(misfit[tissue]) + 1e-6)) ** 4)
    return fields, affine
