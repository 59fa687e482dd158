"""The paper's augmentation, drawn once for all the visits of a subject."""

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

SLABS = 8
"""On a CPU grid_sample gives each batch item to one thread, so the output is cut into this many."""


class RandMoveTogether(Randomizable, Transform):
    """Give every channel of a (C, N, N, N) RAS cube the same random shift, rotation and left-right flip.

    MONAI's `RandAffine` is somewhat slower (benchmarks/training.py), and its other draws would change the
    weights that a seed gives, in a resumed run too.

    Args:
        shift: the most, in voxels, along each axis.
        rotation: the most, in degrees, about each axis.
        flip: the probability of a flip.

    Example:
        >>> scan = torch.rand(1, 16, 16, 16)
        >>> first, second = RandMoveTogether(shift=4, rotation=2, flip=0.5)(torch.cat([scan, scan]))
        >>> torch.equal(first, second), torch.equal(first, scan[0])
        (True, False)
    """

    def __init__(self, *, shift: float, rotation: float, flip: float) -> None:
        if shift < 0 or rotation < 0 or not 0 <= flip <= 1:
            raise ValueError(f"shift, rotation and flip must be in range, got {shift, rotation, flip}")
        self.shift, self.rotation, self.flip = shift, rotation, flip

    def randomize(self, data: object = None) -> None:
        """Draw `matrix` (3, 3) and `offset` (3,), in voxels."""
        angles = self.R.uniform(-self.rotation, self.rotation, 3)
        mirror = np.diag([-1 if self.R.random() < self.flip else 1, 1, 1])
        self.matrix = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ mirror
        self.offset = self.R.uniform(-self.shift, self.shift, 3)

    def __call__(self, volumes: Tensor) -> Tensor:
        self.randomize()
        return move(volumes, self.matrix, self.offset)


def move(volumes: Tensor, matrix: np.ndarray, offset: np.ndarray) -> Tensor:
    """Return at p, in voxels from the centre, the value at matrix · p + offset. Edges are continued."""
    size = volumes.shape[1]
    if volumes.shape[1:] != (size,) * 3:
        raise ValueError(f"expected cubes of shape (C, N, N, N), got {tuple(volumes.shape)}")
    # grid_sample's coordinates run from -1 to 1, and list the last axis first.
    steps = (np.arange(size) - (size - 1) / 2)[None, :, None] * matrix.T[:, None, ::-1]
    steps[0] += offset[::-1]
    x, y, z = torch.tensor(steps * 2 / size, dtype=volumes.dtype).to(volumes.device, non_blocking=True)
    slabs = SLABS if size % SLABS == 0 else 1
    grid = ((x[:, None] + y).view(-1, 1, 3) + z).view(slabs, -1, size, size, 3)
    moved = functional.grid_sample(
        volumes.expand(slabs, -1, -1, -1, -1), grid, padding_mode="border", align_corners=False
    )
    return moved.transpose(0, 1).reshape(volumes.shape)
