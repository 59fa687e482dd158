"""The ageing axis: a weighted sum of a scan's measures that time moves most and a rescan least."""

from typing import NamedTuple

import torch
from scipy import stats
from torch import Tensor, nn

from .regions import KEPT_REGIONS, LEVELS, histograms_in, most_consistent_regions

FOLDS = 5
RIDGE = 1.5e-4
"""As a share of the noise's total variance."""
BENDS_AS_RESCANS, RESIDUALS_AS_RESCANS = 60, 10_000
"""So many real intervals weigh as much as all simulated rescans. A departure from the subject's own line is
the scanner's. One from the cohort's is mostly the subject's, but is all that two visits show."""
RESIDUAL_SPREAD = 0.05
"""The spread of all other coordinates together, as a share of z0's."""
SIGNIFICANCE = 0.01
MIN_SUBJECTS = 5


class Measures(NamedTuple):
    """N scans' encoder features (N, D) and `regional_histograms` (N, REGIONS, levels), or changes in them."""

    features: Tensor
    histograms: Tensor

    def rows(self, index: Tensor) -> "Measures":
        """Return the measures of the scans that `index` selects."""
        return Measures(self.features[index], self.histograms[index])

    def minus(self, other: "Measures") -> "Measures":
        """Return the change from `other` to these."""
        return Measures(self.features - other.features, self.histograms - other.histograms)


class AxisWeights(NamedTuple):
    """A weight for each feature (D,), and for the histograms (KEPT_REGIONS, levels) of some `regions`."""

    features: Tensor
    histograms: Tensor
    regions: Tensor

    def position(self, scans: Measures) -> Tensor:
        """Return each scan's weighted sum (N,), in float64."""
        regional = (scans.histograms[:, self.regions] * self.histograms).sum((1, 2))
        return scans.features.double() @ self.features + regional


class AgeingAxis(nn.Module):
    """Turn features f into z: z0 is a weighted sum of f and of regional histograms, the rest `gain` · f.

    It starts as the identity. The buffers' names are keys of stored weights, so they cannot change.

    Attributes:
        cells: the regions whose histograms z0 uses, with the weights `cell_weight` at the intensity `levels`.
        first: a typical value of the feature whose place z0 takes.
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
        self.register_buffer("cell_weight", torch.zeros(KEPT_REGIONS, LEVELS))
        self.register_buffer("cells", torch.arange(KEPT_REGIONS))
        self.register_buffer("levels", torch.arange(float(LEVELS)))
        self.register_buffer("offset", torch.zeros(()))
        self.register_buffer("gain", torch.ones(()))
        self.register_buffer("first", torch.zeros(()))

    @property
    def is_fitted(self) -> bool:
        """Whether z0 is an ageing axis, in years, and not just the first feature."""
        return bool(self.gain != 1)

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        """Return z (B, D) from features (B, D) and the volumes (B, 1, N, N, N) that gave them."""
        histograms = histograms_in(images.to(features.dtype), self.cells, self.levels)
        position = (features * self.weight).sum(1) + (histograms * self.cell_weight).sum((1, 2)) + self.offset
        return torch.cat([position[:, None], self.gain * features[:, 1:]], 1)

    def undo(self, z: Tensor) -> Tensor:
        """Return the features that gave `z`, which are what the decoder reads."""
        return torch.cat([self.first.expand(len(z), 1), z[:, 1:] / self.gain], 1) if self.is_fitted else z

    def set(self, weights: AxisWeights, levels: Tensor, scans: Measures) -> None:
        """Use `weights`, with z0 centred on these `scans` and far wider than the other coordinates."""
        position = weights.position(scans)
        self.weight.copy_(weights.features)
        self.cell_weight.copy_(weights.histograms)
        self.cells.copy_(weights.regions)
        self.levels.copy_(levels)
        self.offset.copy_(-position.mean())
        self.gain.copy_(RESIDUAL_SPREAD * position.std() / scans.features.var(0).sum().sqrt())
        self.first.copy_(scans.features[:, 0].mean())


def _slopes(change: Tensor, interval: Tensor, subject: Tensor) -> Tensor:
    """Return the least-squares slope (S, D) of each of S subjects, numbered from 0, from changes (N, D)."""
    weight = (interval / subject.bincount(interval.square())[subject]).to(change.dtype)
    slopes = change.new_zeros(int(subject.max()) + 1, change.shape[1])
    return slopes.index_add_(0, subject, weight[:, None] * change)


def discriminant(
    change: Tensor, interval: Tensor, subject: Tensor, rescans: Tensor, ridge: float = RIDGE
) -> Tensor:
    """Return Σ⁻¹ μ, the weights under which a year's mean change μ is longest against the noise Σ.

    Args:
        change: (N, D), f2 − f1 over N intervals (N,) of the subjects (N,), which are numbered from 0.
        rescans: (R, D), how f moves when only the scan changes. Σ pools them with what μ leaves unexplained,
            and with what each subject's own slope does.
        ridge: what is added to Σ's diagonal, as a share of its trace.
    """
    yearly = interval @ change / interval.square().sum()
    residuals = (change - interval[:, None] * yearly) / RESIDUALS_AS_RESCANS**0.5
    bends = (change - interval[:, None] * _slopes(change, interval, subject)[subject]) / BENDS_AS_RESCANS**0.5
    noise = torch.cat([rescans / len(rescans) ** 0.5, residuals, bends[subject.bincount()[subject] > 1]])
    # Woodbury's identity gives the same weights from the smaller matrix when there are few intervals.
    few = len(noise) < len(yearly)
    gram = noise @ noise.T if few else noise.T @ noise
    gram.diagonal().add_(ridge * gram.trace())
    solved = torch.linalg.solve(gram, noise @ yearly if few else yearly)
    weight = yearly - noise.T @ solved if few else solved
    return weight / (weight @ yearly)


def _fit(
    change: Measures, interval: Tensor, subject: Tensor, rescans: Measures, ridge: float, gain: float
) -> AxisWeights:
    """Choose regions, scale them to `gain` times the features' noise, and weigh both."""
    subject = subject.unique(return_inverse=True)[1]
    slopes = _slopes(change.histograms.flatten(1), interval, subject)
    regions, emphasis = most_consistent_regions(slopes.view(-1, *change.histograms.shape[1:]))
    scale = emphasis[:, None].double()
    scale *= (rescans.features.norm() / (rescans.histograms[:, regions] * scale).norm()).nan_to_num(posinf=0)
    scale *= gain

    def joined(measures: Measures) -> Tensor:
        return torch.cat([measures.features, (measures.histograms[:, regions] * scale).flatten(1)], 1)

    weights = discriminant(joined(change), interval, subject, joined(rescans), ridge)
    features, histograms = weights.tensor_split([change.features.shape[1]])
    return AxisWeights(features, histograms.view(KEPT_REGIONS, -1) * scale, regions)


def ageing_axis(
    change: Measures,
    interval: Tensor,
    subject: Tensor,
    rescans: Measures,
    ridge: float = RIDGE,
    gain: float = 1,
) -> AxisWeights | None:
    """Return weights under which a new subject like these moves by 1 a year, on average.

    Subjects that a fit has seen move further along it than new ones would. So the scale comes from
    cross-validation, and if subjects left out do not clearly move forwards, there is no axis: None.

    Args:
        subject: (N,), numbered from 0. The others are as `discriminant`'s.
        gain: above 1, the weights lean more on the histograms and less on the features.
    """
    if len(subject.unique()) < MIN_SUBJECTS or not change.features.any():
        return None
    interval = interval.double()
    full, moved = _fit(change, interval, subject, rescans, ridge, gain), torch.zeros_like(interval)
    for fold in range(FOLDS):
        held_out = subject % FOLDS == fold
        partial = _fit(change.rows(~held_out), interval[~held_out], subject[~held_out], rescans, ridge, gain)
        # At the length of the full fit's weights, whose scale is the one in question.
        length = full.position(rescans).norm() / partial.position(rescans).norm()
        moved[held_out] = partial.position(change.rows(held_out)) * length
    paces = subject.bincount(moved * interval) / subject.bincount(interval.square())
    if not stats.ttest_1samp(paces, 0, alternative="greater").pvalue < SIGNIFICANCE:
        return None
    return AxisWeights(full.features / paces.mean(), full.histograms / paces.mean(), full.regions)
