"""What differs between two acquisitions of one sequence: scale, tissue contrast, sharpness and ghosts."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import voxel_sizes
from scipy import fft, ndimage

from ...preprocessing import resample
from .head import Head

GHOSTED_SHARE = 0.2


@dataclass(frozen=True)
class Protocol:
    """How a scanner images on one day. The defaults change nothing.

    Attributes:
        scale: the gradients' calibration, as the factor by which each of the scanner's axes is magnified.
        grey_signal, fluid_signal: what is added to pure grey matter and to pure CSF, where tissue is 1.
        blur_mm: for each voxel axis, the σ of a Gaussian filter in k-space.
        ghost_depth: by what share every `ghost_period`-th line of k-space along `phase_axis` is weaker,
            as periodic motion makes it.
    """

    scale: tuple[float, ...] = (1.0, 1.0, 1.0)
    grey_signal: float = 0.0
    fluid_signal: float = 0.0
    blur_mm: tuple[float, ...] = (0.0, 0.0, 0.0)
    ghost_depth: float = 0.0
    ghost_period: int = 4
    phase_axis: int = 1

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Protocol":
        """Return an ordinary day's protocol."""
        return cls(
            scale=tuple(1 + rng.normal(0, 0.003) + rng.normal(0, 0.002, 3)),
            grey_signal=rng.normal(0, 0.015),
            fluid_signal=rng.normal(0, 0.015),
            blur_mm=tuple(rng.uniform(0, 0.6) * rng.uniform(0.7, 1, 3)),
            ghost_depth=rng.uniform(0, 0.08) * (rng.random() < GHOSTED_SHARE),
            ghost_period=int(rng.integers(2, 7)),
            phase_axis=int(rng.integers(3)),
        )

    def truth(self) -> dict[str, float]:
        """Return its columns of `truth.csv`."""
        return {
            **{f"scale_{axis}": value for axis, value in zip("xyz", self.scale, strict=True)},
            "grey_signal": self.grey_signal,
            "fluid_signal": self.fluid_signal,
            "blur_mm": float(np.mean(self.blur_mm)),
            "ghost_depth": self.ghost_depth,
        }

    def signal_of(self, head: Head) -> np.ndarray:
        """Return the head's voxels with each tissue's change of signal mixed in by its share of a voxel."""
        change = self.grey_signal * head.grey + self.fluid_signal * (head.fluid + head.ventricles)
        return head.voxels + resample(change, head.map_affine, head.voxels.shape, head.affine)

    def through_k_space(self, signal: np.ndarray, affine: np.ndarray) -> np.ndarray:
        """Return the complex image after the filter and the ghosts."""
        spectrum = ndimage.fourier_gaussian(fft.fftn(signal), np.array(self.blur_mm) / voxel_sizes(affine))
        lines = np.moveaxis(spectrum, self.phase_axis, 0)
        from_centre = np.rint(fft.fftfreq(len(lines), 1 / len(lines)))
        lines[from_centre % self.ghost_period == 0] *= 1 - self.ghost_depth
        return fft.ifftn(spectrum)
