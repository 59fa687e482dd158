"""What is kept of a diffusion series."""

from typing import NamedTuple

import numpy as np


class NativeMaps(NamedTuple):
    """Maps on the series' own grid, with the head where it lay for the b0s.

    Attributes:
        direction: (X, Y, Z, 3), the tensor's principal direction in the scanner's RAS axes.
        motion: for each volume that was used, by its number in the file from 0, the root mean square of the
            brain's displacement from the first, in millimetres.
        dropped: the numbers of the corrupted volumes.
        distortion: the 99th percentile of the susceptibility correction in millimetres, if there was one.
    """

    fa: np.ndarray
    direction: np.ndarray
    affine: np.ndarray
    motion: dict[int, float]
    dropped: list[int]
    phase_axis: int
    distortion: float | None

    def metrics(self) -> dict[str, float]:
        """Return the series' quality metrics, as `qc.csv` names them."""
        share = len(self.dropped) / (len(self.dropped) + len(self.motion))
        metrics = {"motion_mm": max(self.motion.values()), "dropped_share": share}
        return metrics if self.distortion is None else metrics | {"distortion_mm": self.distortion}
