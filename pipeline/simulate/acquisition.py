"""A visit to the scanner: the head's position, the coil's bias field, the gain and the noise."""

from dataclasses import dataclass, field
from itertools import combinations_with_replacement

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ...preprocessing import grid_points, low_pass, sample
from .deformation import displace
from .head import Head
from .protocol import Protocol

TISSUE_INTENSITY = 1000
BIAS_LENGTH_MM = 100


@dataclass(frozen=True)
class Acquisition:
    """Everything about a visit that is not the brain."""

    rotation_degrees: np.ndarray
    shift_mm: np.ndarray
    bias_coefficients: np.ndarray
    gain: float
    noise: float
    protocol: Protocol = field(default_factory=Protocol)

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Acquisition":
        """Return a random acquisition."""
        return cls(
            rotation_degrees=rng.uniform(-5, 5, 3),
            shift_mm=rng.uniform(-4, 4, 3),
            bias_coefficients=rng.normal(0, 0.08, 9),
            gain=float(rng.uniform(0.7, 1.4)),
            noise=float(rng.uniform(0.015, 0.035)),
        )

    def truth(self) -> dict[str, float]:
        """Return its columns of `truth.csv`: degrees, millimetres, gain, and noise as a share of tissue."""
        return {
            **{f"rotation_{axis}": float(v) for axis, v in zip("xyz", self.rotation_degrees, strict=True)},
            **{f"shift_{axis}": float(v) for axis, v in zip("xyz", self.shift_mm, strict=True)},
            "gain": self.gain,
            "noise": self.noise,
        }

    def bias_field(self, offsets: np.ndarray) -> np.ndarray:
        """Return the bias field at (..., 3) millimetres from the brain's centre: exp of a quadratic."""
        axes = np.moveaxis(np.tanh(offsets / BIAS_LENGTH_MM), -1, 0)
        terms = [*axes, *(first * second for first, second in combinations_with_replacement(axes, 2))]
        return np.exp(sum(weight * term for weight, term in zip(self.bias_coefficients, terms, strict=True)))

    def origins(self, points: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Return the places in the unmoved head that the scanner sees at `points`."""
        rotation = Rotation.from_euler("xyz", self.rotation_degrees, degrees=True).as_matrix()
        pose = from_matvec(rotation, centre + self.shift_mm - rotation @ centre)
        scale = np.array(self.protocol.scale)
        magnify = from_matvec(np.diag(scale), centre - scale * centre)
        return apply_affine(np.linalg.inv(magnify @ pose), points)

    def scan(
        self,
        head: Head,
        to_baseline: np.ndarray,
        grid: tuple[tuple[int, ...], np.ndarray],
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return the scan on `grid` (shape, affine) of a head aged by the inverse of `to_baseline`.

        Position and ageing are composed, so every visit interpolates the head exactly once.
        """
        centre = apply_affine(head.map_affine, ndimage.center_of_mass(head.tissue))
        points = grid_points(*grid)
        origins = displace(self.origins(points, centre), to_baseline, head.map_affine)
        smooth = low_pass(self.protocol.signal_of(head), head.affine, voxel_sizes(grid[1]).min())
        signal = np.maximum(sample(*smooth, origins, order=3), 0) * self.bias_field(points - centre)
        real, imaginary = self.noise * rng.standard_normal((2, *signal.shape), dtype=np.float32)
        image = self.protocol.through_k_space(signal, grid[1]) + real + 1j * imaginary
        magnitude = TISSUE_INTENSITY * self.gain * np.abs(image)
        return np.rint(magnitude.clip(0, np.iinfo(np.int16).max)).astype(np.int16)
