"""Ageing as a flow inside a fixed skull: tissue gives up the room that ventricles and sulci take."""

import numpy as np
from scipy import fft, ndimage

from .deformation import flow, jacobian, smooth_noise
from .head import FIELD_SPACING, Head

REGIONAL_SPREAD = 0.3
REGIONAL_LENGTH_MM = 20.0


def _expansion(gaining: np.ndarray, losing: np.ndarray) -> np.ndarray:
    """Return the curl-free velocity whose divergence moves volume from `losing` to `gaining`."""
    divergence = ndimage.gaussian_filter(gaining / gaining.sum() - losing / losing.sum(), 0.7)
    waves = [2 - 2 * np.cos(np.pi * np.arange(size) / size) for size in divergence.shape]
    laplacian = -sum(np.ix_(*waves), np.zeros(divergence.shape))
    laplacian[0, 0, 0] = np.inf
    return np.array(np.gradient(fft.idctn(fft.dctn(divergence) / laplacian)))


def _mean_divergence(velocity: np.ndarray, region: np.ndarray) -> float:
    divergence = sum(np.gradient(velocity[axis], FIELD_SPACING, axis=axis) for axis in range(3))
    return float(np.average(divergence, weights=region))


class Ageing:
    """One person's way of ageing. Where tissue is lost fastest is drawn from `rng`."""

    def __init__(self, head: Head, rng: np.random.Generator) -> None:
        self.head = head
        regional = np.exp(REGIONAL_SPREAD * smooth_noise(head.tissue.shape, REGIONAL_LENGTH_MM, rng))
        cavity = head.tissue + head.fluid + head.ventricles > 0.5
        within_skull = np.clip(2 * ndimage.gaussian_filter(cavity.astype(np.float32), 1.0), 0, 1)
        fields = self.movements(regional) * within_skull
        # Each field changes both volumes. Mixing them gives one field for each volume alone.
        effects = [[_mean_divergence(f, part) for part in (head.ventricles, head.tissue)] for f in fields]
        self.fields = np.tensordot(np.linalg.inv(effects), fields, 1).astype(np.float32)

    def movements(self, regional: np.ndarray) -> np.ndarray:
        """Return two velocities of any size, which widen the ventricles and the sulci."""
        losing, gaining = self.head.tissue * regional, (self.head.ventricles, self.head.fluid * regional)
        return np.array([_expansion(each, losing) for each in gaining])

    def velocity(self, log_changes: np.ndarray) -> np.ndarray:
        """Return the velocity that changes ventricles' and tissue's log volumes so, to first order."""
        return np.tensordot(log_changes.astype(np.float32), self.fields, 1)

    def volumes(self, velocity: np.ndarray) -> dict[str, float]:
        """Return the volumes that the deformation really leaves, from its Jacobian."""
        millilitres = jacobian(flow(velocity)) * FIELD_SPACING**3 / 1000
        return {
            "ventricles_ml": float((self.head.ventricles * millilitres).sum()),
            "tissue_ml": float((self.head.tissue * millilitres).sum()),
        }
