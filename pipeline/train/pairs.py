"""Pairs of a subject's visits, as indices into a dataset that holds each scan once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from monai.data import Dataset
from torch import Tensor

from ...models import Pairs
from ..cohort import MIN_INTERVAL_DAYS, PAIRING_COLUMNS, pairs_of
from ..dataset import read_in_parallel


class Pair(NamedTuple):
    """Two scans by their index, the years between them, and their subject's number."""

    first: int
    second: int
    interval: float
    subject: int


class PairDataset(torch.utils.data.Dataset):
    """Every pair of each subject's visits, the earlier scan first.

    An item has `image1`, `image2`, `interval` in years, and `subject`.

    Args:
        scans: a MONAI dataset whose `data` are dictionaries with `subject` and `years`, and whose
            items have a channel-first `image`. With the canonical table's `session` and `repeat_of`, a
            visit's first scan stands for it.
        transform: an array transform. It gets a copy of both scans as the channels of one image, so
            a spatial transform moves them alike.
        subjects: use only these.
        min_interval_days: leave out shorter pairs, whose Δz is mostly noise divided by a small number.
        across_scanners: keep the pairs whose `scanner` or `field_strength` differ.

    Example:
        >>> visits = [{"subject": "a", "years": t, "image": torch.zeros(1, 8, 8, 8)} for t in (0, 1, 3)]
        >>> pairs = PairDataset(Dataset(visits))
        >>> [pairs[number]["interval"] for number in range(len(pairs))]
        [1.0, 3.0, 2.0]
    """

    def __init__(
        self,
        scans: Dataset,
        transform: Callable[[Tensor], Tensor] | None = None,
        subjects: Collection[str] | None = None,
        *,
        min_interval_days: float = MIN_INTERVAL_DAYS,
        across_scanners: bool = False,
    ) -> None:
        self.scans = scans
        self.transform = transform
        self.rules = {"min_interval_days": min_interval_days, "across_scanners": across_scanners}
        table = pd.DataFrame([{name: item.get(name) for name in PAIRING_COLUMNS} for item in scans.data])
        subject_of = [item["subject"] for item in scans.data]
        table["years"] = [float(item["years"]) for item in scans.data]
        pairs = pairs_of(table, min_interval_days, across_scanners)
        pairs["subject"] = [subject_of[first] for first in pairs["first"]]
        pairs = pairs[pairs.left_out == ""]
        if subjects is not None:
            pairs = pairs[pairs.subject.isin(subjects)]
        numbers, names = pd.factorize(pairs.subject)
        self.subjects = names.tolist()
        columns = (pairs["first"], pairs.second, pairs.interval, numbers)
        self.pairs = [Pair(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> dict[str, Any]:
        first, second, interval, subject = self.pairs[index]
        image1, image2 = self.transformed([self.scans[first]["image"], self.scans[second]["image"]])
        return {"image1": image1, "image2": image2, "interval": interval, "subject": self.subjects[subject]}

    def transformed(self, images: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return copies of one subject's scans after one draw of the transform."""
        together = torch.cat([torch.as_tensor(image) for image in images])
        return (together if self.transform is None else self.transform(together)).chunk(len(images))

    def read(self, indices: Sequence[int]) -> list[Tensor]:
        """Return scans as the dataset holds them. Those outside the cache are read in parallel."""
        return [item["image"] for item in read_in_parallel(self.scans, indices)]

    def volumes(self, indices: Sequence[int] | np.ndarray) -> Tensor:
        """Return these scans as one batch (N, 1, 64, 64, 64), without the transform."""
        return torch.stack(self.read([int(index) for index in indices]))

    def sample(self, most: int, seed: int) -> list[int]:
        """Return the numbers of at most so many pairs, taking subjects in a random order."""
        place = np.random.default_rng(seed).permutation(len(self.subjects))
        return np.argsort([place[pair.subject] for pair in self.pairs], kind="stable")[:most].tolist()

    def index(self, numbers: Sequence[int]) -> tuple[list[list[int]], Pairs]:
        """Return the distinct scans of these pairs, a list a subject, and the pairs as indices into them."""
        chosen = [self.pairs[number] for number in numbers]
        by_subject: dict[int, set[int]] = defaultdict(set)
        for pair in chosen:
            by_subject[pair.subject] |= {pair.first, pair.second}
        groups = [sorted(scans) for scans in by_subject.values()]
        row = {scan: index for index, scan in enumerate(scan for group in groups for scan in group)}
        columns = zip(*((row[p.first], row[p.second], p.interval, p.subject) for p in chosen), strict=True)
        return groups, Pairs(*map(torch.tensor, (*columns, list(numbers))))


class PairBatches(torch.utils.data.Dataset):
    """Whole batches of a `PairDataset`: a list of pair numbers gives volumes (S, 1, 64, 64, 64) and `Pairs`.

    A batch holds each scan once, however many of its pairs use it.

    Args:
        together: each subject has one draw of the transform. Otherwise each scan has.
    """

    def __init__(self, pairs: PairDataset, *, together: bool = True) -> None:
        self.pairs = pairs
        self.together = together

    def _moving_together(self, scans: list[int]) -> list[list[int]]:
        """Return a subject's scans in the groups that share a draw of the transform."""
        return [scans] if self.together else [[scan] for scan in scans]

    def __getitem__(self, numbers: Sequence[int]) -> tuple[Tensor, Pairs]:
        groups, pairs = self.pairs.index(numbers)
        groups = [scans for group in groups for scans in self._moving_together(group)]
        images = iter(self.pairs.read([scan for group in groups for scan in group]))
        moved = [image for group in groups for image in self.pairs.transformed([next(images) for _ in group])]
        return torch.stack(moved), pairs


def even_batches(pairs: PairDataset, batch_size: int) -> list[list[int]]:
    """Return every pair once, in order, in batches of `batch_size` or somewhat more."""
    return [part.tolist() for part in np.array_split(range(len(pairs)), max(len(pairs) // batch_size, 1))]


def prepare_pairs(
    batchdata: tuple[Tensor, Pairs], device: torch.device, non_blocking: bool = False
) -> tuple[Tensor, Pairs]:
    """Hand a batch to a MONAI engine: the scans as its input, the pairs as its target."""
    images, pairs = batchdata
    return images.to(device), Pairs(*(field.to(device, non_blocking=non_blocking) for field in pairs))
