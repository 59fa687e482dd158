"""The ageing axis: the weighted sum of what is measured in a scan that moves with time, not with a rescan."""

from typing import NamedTuple

import torch
from scipy import stats
from torch import Tensor, nn

from .regions import KEPT, LEVELS, log_shares, surest_cells

FOLDS = 5
RIDGE = 5e-4
"""As a share of the noise's total variance."""
RESCANS_WORTH = 2000
"""The simulated rescans weigh as much as so many real intervals, which take over in a large cohort."""
OTHERS_SHARE = 0.05
"""The spread of all other coordinates together, as a share of z0's."""
SIGNIFICANCE = 0.01
MIN_SUBJECTS = 5


class Measures(NamedTuple):
    """The encoder's features (N, D) and `all_log_shares` (N, cells, levels), or differences of them."""

    features: Tensor
    shares: Tensor

    def rows(self, which: Tensor) -> "Measures":
        return Measures(self.features[which], self.shares[which])

    def less(self, other: "Measures") -> "Measures":
        return Measures(self.features - other.features, self.shares - other.shares)


class Weights(NamedTuple):
    """A weight for each feature (D,), and for each level of some `cells` (KEPT, levels)."""

    features: Tensor
    shares: Tensor
    cells: Tensor

    def position(self, of: Measures) -> Tensor:
        return of.features.double() @ self.features + (of.shares[:, self.cells] * self.shares).sum((1, 2))


class AgeingAxis(nn.Module):
    """Turn features f (B, D) into z: z0 is a weighted sum of f and of cells' histograms, the rest `gain` · f.

    It starts as the identity. `first` is a typical value of the feature whose place z0 takes.
    """

    weight: Tensor
    cell_weight: Tensor
    cells: Tensor
    levels: Tensor
    offset: Tensor
    gain: Tensor
    first: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("weight", (torch.arange(size) == 0).float())
        self.register_buffer("cell_weight", torch.zeros(KEPT, LEVELS))
        self.register_buffer("cells", torch.arange(KEPT))
        self.register_buffer("levels", torch.arange(float(LEVELS)))
        self.register_buffer("offset", torch.zeros(()))
        self.register_buffer("gain", torch.ones(()))
        self.register_buffer("first", torch.zeros(()))

    @property
    def is_fitted(self) -> bool:
        return bool(self.gain != 1)

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        shares = log_shares(images.to(features.dtype), self.cells, self.levels)
        position = (features * self.weight).sum(1) + (shares * self.cell_weight).sum((1, 2)) + self.offset
        return torch.cat([position[:, None], self.gain * features[:, 1:]], 1)

    def undo(self, z: Tensor) -> Tensor:
        """Return the features that gave `z`, which are what the decoder reads."""
        return torch.cat([self.first.expand(len(z), 1), z[:, 1:] / self.gain], 1) if self.is_fitted else z

    def set(self, weights: Weights, levels: Tensor, scans: Measures) -> None:
        """Use `weights`, with z0 centred on these `scans` and far wider than the other coordinates."""
        position = weights.position(scans)
        self.weight.copy_(weights.features)
        self.cell_weight.copy_(weights.shares)
        self.cells.copy_(weights.cells)
        self.levels.copy_(levels)
        self.offset.copy_(-position.mean())
        self.gain.copy_(OTHERS_SHARE * position.std() / scans.features.var(0).sum().sqrt())
        self.first.copy_(scans.features[:, 0].mean())


def discriminant(change: Tensor, interval: Tensor, rescans: Tensor) -> Tensor:
    """Return Σ⁻¹ μ, the weights under which a year's mean change μ is longest against the noise Σ.

    Args:
        change: (N, D), f2 − f1 over N intervals (N,).
        rescans: (R, D), how f moves when only the scan changes. Σ pools them with what μ leaves unexplained.
    """
    yearly = interval @ change / interval.square().sum()
    left = change - interval[:, None] * yearly
    noise = torch.cat([rescans / len(rescans) ** 0.5, left / RESCANS_WORTH**0.5])
    # Woodbury's identity gives the same weights from the smaller matrix when there are few intervals.
    few = len(noise) < len(yearly)
    gram = noise @ noise.T if few else noise.T @ noise
    gram.diagonal().add_(RIDGE * gram.trace())
    solved = torch.linalg.solve(gram, noise @ yearly if few else yearly)
    weight = yearly - noise.T @ solved if few else solved
    return weight / (weight @ yearly)


def _fit(change: Measures, interval: Tensor, subject: Tensor, rescans: Measures) -> Weights:
    """Choose cells, scale them so that rescans move them as far as the features, and weigh both together."""
    own = nn.functional.one_hot(subject.unique(return_inverse=True)[1]).T * interval
    slopes = (own / (own @ interval)[:, None]).float() @ change.shares.flatten(1)
    cells, emphasis = surest_cells(slopes.view(-1, *change.shares.shape[1:]))
    scale = emphasis[:, None].double()
    scale *= (rescans.features.norm() / (rescans.shares[:, cells] * scale).norm()).nan_to_num(posinf=0)
    both = [torch.cat([m.features, (m.shares[:, cells] * scale).flatten(1)], 1) for m in (change, rescans)]
    features, shares = discriminant(both[0], interval, both[1]).tensor_split([change.features.shape[1]])
    return Weights(features, shares.view(KEPT, -1) * scale, cells)


def ageing_axis(change: Measures, interval: Tensor, subject: Tensor, rescans: Measures) -> Weights | None:
    """Return weights under which a new subject like these moves by 1 a year, on average.

    Subjects that a fit has seen move further along it than new ones would. So the scale comes from
    cross-validation, and if subjects left out do not clearly move forwards, there is no axis: None.

    Args:
        subject: (N,), numbered from 0. The others are as `discriminant`'s.
    """
    if len(subject.unique()) < MIN_SUBJECTS or not change.features.any():
        return None
    interval = interval.double()
    whole, moved = _fit(change, interval, subject, rescans), torch.zeros_like(interval)
    for fold in range(FOLDS):
        out = subject % FOLDS == fold
        partial = _fit(change.rows(~out), interval[~out], subject[~out], rescans)
        # At the length of the whole fit's weights, whose scale is the one in question.
        length = whole.position(rescans).norm() / partial.position(rescans).norm()
        moved[out] = partial.position(change.rows(out)) * length
    paces = subject.bincount(moved * interval) / subject.bincount(interval.square())
    if not stats.ttest_1samp(paces, 0, alternative="greater").pvalue < SIGNIFICANCE:
        return None
    return Weights(whole.features / paces.mean(), whole.shares / paces.mean(), whole.cells)
