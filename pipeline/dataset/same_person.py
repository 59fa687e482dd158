"""Finding one person under two IDs, from the fine anatomy of different scans.

A short signature of each scan proposes candidates, and the volumes decide. Signatures identify people,
so they are never written anywhere.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet
from torch.nn import functional

from ...preprocessing import GRID_SHAPE, GRID_SIZE, GRID_SPACING

MIN_SCORE = 0.7
"""The `anatomy_score` from which two scans are of one person. docs/accuracy.md has its margins."""
MIN_COSINE = 0.5
"""Between two signatures, for their volumes to be compared."""
REFERENCE_PEOPLE = 16
"""The mean of so many others stands for what the cohort shares."""
MIN_PEOPLE = 4
"""A pair and two others. Fewer cannot show what is common to all heads."""
BAND_MM = (3.0, 6.0)
"""The standard deviations of the two Gaussians whose difference keeps the folds of a brain."""
INTERIOR_MM = (64.0, 80.0, 58.0)
"""The half axes of the ellipsoid that is compared. It avoids the brain's edge, which stripping decides."""
BLOCK = 8
LATTICE = slice(2, None, 4)
"""A signature's voxels along each axis. They are 12 mm apart, so each tells something new."""
EXHAUSTIVE_SCANS = 10_000
"""Up to so many, comparing every two signatures costs no more than hashing them."""
HASH_ROUNDS = 40
STRIP, REACH = 128, 64
"""In each round, a strip of scans is compared with itself and with so many scans on either side."""

_OFFSETS_MM = (np.arange(GRID_SIZE) - (GRID_SIZE - 1) / 2) * GRID_SPACING
_INTERIOR = torch.from_numpy(sum(np.ix_(*[(_OFFSETS_MM / half) ** 2 for half in INTERIOR_MM])) < 1)
SIGNATURE_SIZE = int(_INTERIOR[LATTICE, LATTICE, LATTICE].sum())


class Match(NamedTuple):
    """Two scans of one person, by their numbers, and their `anatomy_score`."""

    first: int
    second: int
    score: float


@cache
def _blur_matrix(mm: float) -> torch.Tensor:
    identity = np.eye(GRID_SIZE, dtype=np.float32)
    return torch.from_numpy(ndimage.gaussian_filter1d(identity, mm / GRID_SPACING, axis=0))


def band_pass(volume: torch.Tensor, at: slice = slice(None)) -> torch.Tensor:
    """Return a volume's difference of Gaussians, computed only `at` these voxels of 3 mm on each axis."""
    voxels = volume.cpu().float().reshape(1, 1, *volume.shape[-3:])
    if voxels.shape[2:] != GRID_SHAPE:
        voxels = functional.interpolate(voxels, GRID_SHAPE, mode="trilinear")
    voxels = voxels[0, 0]
    fine, coarse = (torch.einsum("xyz,ax,by,cz->abc", voxels, *[_blur_matrix(mm)[at]] * 3) for mm in BAND_MM)
    return fine - coarse


def signature(volume: torch.Tensor) -> torch.Tensor:
    """Return the `band_pass` of a volume at `SIGNATURE_SIZE` points inside the brain."""
    return band_pass(volume, LATTICE)[_INTERIOR[LATTICE, LATTICE, LATTICE]]


def _blocks(voxels: torch.Tensor) -> torch.Tensor:
    return (
        voxels.unfold(0, BLOCK, BLOCK).unfold(1, BLOCK, BLOCK).unfold(2, BLOCK, BLOCK).reshape(-1, BLOCK**3)
    )


def detail(volume: torch.Tensor) -> torch.Tensor:
    """Return the `band_pass` of a volume in each block inside the brain, centred: (blocks, voxels)."""
    blocks = _blocks(band_pass(volume))[_blocks(_INTERIOR).sum(1) > BLOCK**3 / 2]
    return blocks - blocks.mean(1, keepdim=True)


def anatomy_score(first: torch.Tensor, second: torch.Tensor, shared: torch.Tensor) -> float:
    """Return the median over blocks of the partial correlation of two scans' `detail`, given `shared`.

    The median keeps a lesion from hiding a person, and wide ventricles from making two people alike.
    """
    shared = functional.normalize(shared)
    first, second = (each - (each * shared).sum(1, keepdim=True) * shared for each in (first, second))
    return float(functional.cosine_similarity(first, second).median())


def standardised(signatures: torch.Tensor, typical: np.ndarray) -> torch.Tensor:
    """Return unit vectors of how each signature departs from those numbered in `typical`."""
    spread, mean = torch.std_mean(signatures[typical], dim=0)
    # Without the mean spread, a point that hardly varies would bring nothing but noise, at full weight.
    departures = (signatures - mean).div_((spread + spread.mean()).clamp(min=1e-6))
    return functional.normalize(departures, out=departures)


def hashed_order(vectors: torch.Tensor, seed: int) -> np.ndarray:
    """Return an order of the rows in which similar vectors are often close (cross-polytope hashing).

    A row's hash is the nearest of 32 random directions. It is sorted by three such hashes.
    """
    directions = np.random.default_rng(seed).standard_normal((vectors.shape[1], 3 * 16), np.float32)
    along = (vectors @ torch.from_numpy(directions)).unflatten(1, (3, 16))
    return np.lexsort(torch.cat([along, -along], 2).argmax(2).T.numpy())


def candidates(vectors: torch.Tensor, person: np.ndarray) -> list[tuple[int, int]]:
    """Return (earlier, later) rows: for each, the most similar of an earlier person and of a later one.

    Looking both ways links two IDs that are each like a third but not like each other. In a large cohort a
    row meets only its neighbours in each `hashed_order`, so time is linear. The most similar pairs come
    first, down to `MIN_COSINE`.
    """
    count = len(person)
    rounds, reach = (1, count) if count <= EXHAUSTIVE_SCANS else (HASH_ROUNDS, REACH)
    best, nearest = np.full((2, count), -1, np.float32), np.zeros((2, count), int)
    for seed in range(rounds):
        order = hashed_order(vectors, seed)
        ordered = vectors[order]
        for top in range(0, count, STRIP):
            strip, around = slice(top, top + STRIP), slice(max(top - reach, 0), top + STRIP + reach)
            rows, columns = order[strip], order[around]
            cosines = (ordered[strip] @ ordered[around].T).numpy()
            for way, is_met in enumerate((np.greater, np.less)):
                met = np.where(is_met(person[rows, None], person[columns]), cosines, -1)
                better = (highest := met.max(1)) > best[way, rows]
                best[way, rows[better]] = highest[better]
                nearest[way, rows[better]] = columns[met[better].argmax(1)]
    own = np.arange(count)
    pairs = np.c_[np.r_[nearest[0], own], np.r_[own, nearest[1]]]
    chosen = np.argsort(-best.ravel(), kind="stable")[: (best >= MIN_COSINE).sum()]
    return list(dict.fromkeys(map(tuple, pairs[chosen].tolist())))


def scorer(person: np.ndarray, read: Callable[[int], torch.Tensor]) -> Callable[[int, int], float]:
    """Return a function for two scans' `anatomy_score`. The first other people give what is shared."""
    references = np.unique(person, return_index=True)[1][: REFERENCE_PEOPLE + 2].tolist()
    detail_of = lru_cache(4 * REFERENCE_PEOPLE)(lambda scan: detail(read(scan)))

    def score(first: int, second: int) -> float:
        others = [scan for scan in references if person[scan] not in (person[first], person[second])]
        shared = torch.stack([detail_of(scan) for scan in others[:REFERENCE_PEOPLE]]).mean(0)
        return anatomy_score(detail_of(first), detail_of(second), shared)

    return score


def find_matches(
    signatures: torch.Tensor, person: np.ndarray, read: Callable[[int], torch.Tensor]
) -> list[Match]:
    """Return pairs of scans that show one head though their `person` differs: enough to link them all.

    Args:
        signatures: each scan's `signature`.
        person: for each scan, a number that is shared by those known to be of one person. The lowest
            numbers are the reference people.
        read: gives the volume of a scan, by its number.
    """
    one_each = np.unique(person, return_index=True)[1]
    if len(one_each) < MIN_PEOPLE:
        return []
    matches, joined, score = [], DisjointSet(person), scorer(person, read)
    for first, second in candidates(standardised(signatures, one_each), person):
        if (
            not joined.connected(person[first], person[second])
            and (found := score(first, second)) >= MIN_SCORE
        ):
            joined.merge(person[first], person[second])
            matches.append(Match(first, second, found))
    return matches
