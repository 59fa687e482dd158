"""Measures of a latent space: how alike its trajectories are, whether it has collapsed, and Eqs. 8 and 9."""

import torch
from torch import Tensor
from torch.nn import functional


def mean_cosine(dz: Tensor, subjects: Tensor) -> float:
    """Return the mean cosine between the Δz (N, D) of every two pairs of different subjects."""
    directions = functional.normalize(dz.double())
    _, subjects, sizes = subjects.unique(return_inverse=True, return_counts=True)
    totals = directions.new_zeros(len(sizes), dz.shape[1]).index_add_(0, subjects, directions)
    across = totals.sum(0).square().sum() - totals.square().sum()
    return float(across / (len(dz) ** 2 - sizes.square().sum()))


def relative_spread(z: Tensor) -> float:
    """Return how far z (N, D) lie from their mean, as a fraction of their length. 0 is a collapse."""
    z = z.double()
    return float((z - z.mean(0)).norm() / z.norm().clamp(min=torch.finfo(torch.float32).tiny))


def neighbour_distances(z: Tensor, neighbours: int) -> tuple[Tensor, Tensor]:
    """Return the distances from each of z (N, D) to its nearest others, and to the rest."""
    distances = torch.cdist(z.double(), z.double()).sort(1).values[:, 1:]
    return distances[:, :neighbours], distances[:, neighbours:]


def silhouette_coefficient(inside: Tensor, outside: Tensor) -> Tensor:
    """Each point's term of Eq. 8, from its `neighbour_distances`."""
    return 1 - inside.mean(1) / outside.mean(1)


def revised_variance_ratio(inside: Tensor, outside: Tensor) -> Tensor:
    """Each point's term of Eq. 9, from its `neighbour_distances`."""
    return outside.var(1) / inside.var(1)
