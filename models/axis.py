"""The ageing axis: the weighted sum of the encoder's features that moves with time and not with a rescan."""

from typing import Any

import torch
from scipy import stats
from torch import Tensor, nn

FOLDS = 5
RIDGE = 1e-3
"""As a share of the noise's total variance."""
RESCANS_WORTH = 2000
"""The simulated rescans weigh as much as so many real intervals, which take over in a large cohort."""
OTHERS_SHARE = 0.1
"""The spread of all other coordinates together, as a share of z0's."""
SIGNIFICANCE = 0.01
MIN_SUBJECTS = 5


class AgeingAxis(nn.Module):
    """Turn features f (B, D) into z: `gain` · f, with `weight` · f + `offset` added to z0.

    It starts as the identity. `weight[0]` is always 0, so nothing is lost and `undo` is exact.
    """

    weight: Tensor
    offset: Tensor
    gain: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(size))
        self.register_buffer("offset", torch.zeros(()))
        self.register_buffer("gain", torch.ones(()))

    @property
    def is_fitted(self) -> bool:
        return bool(self.weight.any())

    def _plus_position(self, values: Tensor, features: Tensor, sign: int) -> Tensor:
        position = (features * self.weight).sum(1, keepdim=True) + self.offset
        return torch.cat([values[:, :1] + sign * position, values[:, 1:]], 1)

    def forward(self, features: Tensor) -> Tensor:
        return self._plus_position(self.gain * features, features, 1)

    def undo(self, z: Tensor) -> Tensor:
        """Return the features that gave `z`, which are what the decoder reads."""
        return self._plus_position(z, z / self.gain, -1) / self.gain

    def set(self, weight: Tensor, features: Tensor) -> None:
        """Use `weight`, with z0 centred on these `features` and far wider than the other coordinates."""
        position = features.double() @ weight
        self.weight.copy_(weight)
        self.offset.copy_(-position.mean())
        self.gain.copy_(OTHERS_SHARE * position.std() / features.var(0).sum().sqrt())

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        # A file with none of these keys holds an encoder whose z is its features.
        if not any(key.startswith(prefix) for key in state_dict):
            state_dict |= AgeingAxis(len(self.weight)).state_dict(prefix=prefix)
        super()._load_from_state_dict(state_dict, prefix, *rest)


def discriminant(change: Tensor, interval: Tensor, rescans: Tensor) -> Tensor:
    """Return Σ⁻¹ μ, the weights under which a year's mean change μ is longest against the noise Σ.

    Args:
        change: (N, D), f2 − f1 over N intervals (N,).
        rescans: (R, D), how f moves when only the scan changes. Σ pools them with what μ leaves unexplained.
    """
    yearly = interval @ change / interval.square().sum()
    left = change - interval[:, None] * yearly
    noise = rescans.T @ rescans / len(rescans) + left.T @ left / RESCANS_WORTH
    noise.diagonal().add_(RIDGE * noise.trace())
    weight = torch.linalg.solve(noise, yearly)
    return weight / (weight @ yearly)


def ageing_axis(change: Tensor, interval: Tensor, subject: Tensor, rescans: Tensor) -> Tensor | None:
    """Return weights under which a new subject like these moves by 1 a year, on average.

    Subjects that a fit has seen move further along it than new ones would. So the scale comes from
    cross-validation, and if subjects left out do not clearly move forwards, there is no axis: None.

    Args:
        subject: (N,), numbered from 0. The others are `discriminant`'s.
    """
    if len(subject.unique()) < MIN_SUBJECTS or not change.any():
        return None
    change, rescans, interval = change[:, 1:].double(), rescans[:, 1:].double(), interval.double()
    weight, moved = discriminant(change, interval, rescans), torch.zeros_like(interval)
    for fold in range(FOLDS):
        out = subject % FOLDS == fold
        partial = discriminant(change[~out], interval[~out], rescans)
        # At the length of the whole fit's weights, whose scale is the one in question.
        moved[out] = change[out] @ partial * (rescans @ weight).norm() / (rescans @ partial).norm()
    paces = subject.bincount(moved * interval) / subject.bincount(interval.square())
    if not stats.ttest_1samp(paces, 0, alternative="greater").pvalue < SIGNIFICANCE:
        return None
    return nn.functional.pad(weight / paces.mean(), (1, 0))
