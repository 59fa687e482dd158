"""A regression on an image in which some coefficients are smooth fields, as in optical flow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, cg

from ..algorithms.device import for_products, on_device

ITERATIONS = 12
AXES = (-3, -2, -1)


class FieldTerm(NamedTuple):
    """A regressor (X, Y, Z) whose coefficient varies, at the cost of `stiffness` · |∇ᵒʳᵈᵉʳ|² in voxels."""

    regressor: np.ndarray
    stiffness: float
    order: int


class Solution(NamedTuple):
    """The `fields` (C, X/2, Y/2, Z/2), the `constants` (K,), and the weighted `residuals` that counted."""

    fields: np.ndarray
    constants: np.ndarray
    residuals: np.ndarray


def laplacian_spectrum(shape: Sequence[int]) -> torch.Tensor:
    """Return the eigenvalues of −∇² on a periodic grid, laid out as `rfftn` gives a spectrum."""
    x, y, z = (2 - 2 * torch.cos(2 * torch.pi * torch.arange(size) / size) for size in shape)
    return x[:, None, None] + y[:, None] + z[: len(z) // 2 + 1]


def filtered(images: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    """Multiply the spectra of (..., X, Y, Z) images by a `gain`."""
    return torch.fft.irfftn(gain * torch.fft.rfftn(images, dim=AXES), images.shape[-3:], dim=AXES)


def _as_array(values: torch.Tensor) -> np.ndarray:
    return values.float().cpu().numpy()


class SmoothFit:
    """Minimises Σ weight · (image − Σ field · its regressor − Σ constant · its regressor)² plus penalties.

    A field has one value in each block of 2³ voxels. The constants are projected out, and the fields are
    found by conjugate gradients, whitened by the penalty's spectrum.

    Args:
        weights: (X, Y, Z), with even sides.
        regressors: K of (X, Y, Z), those of the constants.
        ridge: (K,), the cost of each constant's square.
    """

    def __init__(
        self,
        terms: Sequence[FieldTerm],
        regressors: Sequence[np.ndarray],
        ridge: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self._shape = (len(terms), *(size // 2 for size in weights.shape))
        in_blocks = np.arange(weights.size).reshape(self._shape[1], 2, self._shape[2], 2, self._shape[3], 2)
        in_blocks = in_blocks.transpose(1, 3, 5, 0, 2, 4).reshape(8, -1)
        blocks = np.flatnonzero(weights.ravel()[in_blocks].any(axis=0))
        self._blocks, self._voxels = on_device(blocks), in_blocks[:, blocks].ravel()
        self._root = np.sqrt(weights.ravel()[self._voxels], dtype=np.float32)

        self._varying = torch.stack([self._weighted(term.regressor).view(8, -1) for term in terms])
        self._constant = torch.stack([self._weighted(each) for each in regressors])
        exact = self._constant.double()
        normal = (exact @ exact.T).cpu() + torch.from_numpy(ridge).diag()
        self._inverse = on_device(torch.linalg.pinv(normal, hermitian=True))

        waves = laplacian_spectrum(self._shape[1:]) / 4
        costs = torch.stack([8 * t.stiffness * (waves**t.order + 0.01 ** (t.order + 1)) for t in terms])
        self._typical = 1.5 * self._varying.square().sum((1, 2)).view(-1, 1, 1, 1) / in_blocks.shape[1]
        self._whitening = (on_device(costs) + self._typical).rsqrt()

    def _weighted(self, image: np.ndarray) -> torch.Tensor:
        return for_products(image.ravel().take(self._voxels).astype(np.float32, copy=False) * self._root)

    def _predicted(self, fields: torch.Tensor) -> torch.Tensor:
        return (fields.flatten(1)[:, None, self._blocks] * self._varying).sum(0).ravel()

    def _constants(self, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the constants that best explain weighted values, and what they leave."""
        constants = (self._inverse @ (self._constant @ values).double()).to(values.dtype)
        return constants, values - constants @ self._constant

    def _pull(self, values: torch.Tensor) -> torch.Tensor:
        """Return the gradient that the fields get from what the constants leave of weighted values."""
        pull = values.new_zeros(self._shape)
        pull.flatten(1)[:, self._blocks] = (self._varying * self._constants(values)[1].view(8, -1)).sum(1)
        return pull

    def _whitened(self, flat: np.ndarray | torch.Tensor) -> torch.Tensor:
        return filtered(
            for_products(torch.as_tensor(flat, dtype=torch.float32)).view(self._shape), self._whitening
        )

    def solve(self, image: np.ndarray) -> Solution:
        """Fit an (X, Y, Z) image. Its negative gives exactly the negative."""

        def normal_equations(flat: np.ndarray) -> np.ndarray:
            fields = self._whitened(flat)
            change = self._whitened(self._pull(self._predicted(fields)) - self._typical * fields)
            return flat + _as_array(change).ravel()

        values = self._weighted(image)
        wanted = _as_array(self._whitened(self._pull(values))).ravel()
        operator = LinearOperator((wanted.size,) * 2, normal_equations, dtype=np.float32)
        fields = self._whitened(cg(operator, wanted, maxiter=ITERATIONS)[0])
        constants, residuals = self._constants(values - self._predicted(fields))
        return Solution(_as_array(fields), _as_array(constants), _as_array(residuals)[self._root > 0.5])
