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
        rows = pd.DataFrame(
            [
                {name: item.get(name) for name in PAIRING_COLUMNS}
                | {"subject": item["subject"], "years": float(item["years"])}
                for item in scans.data
            ]
        )
        pairs = pairs_of(rows, min_interval_days, across_scanners)
        pairs["subject"] = [scans.data[first]["subject"] for first in pairs["first"]]
        pairs = pairs[(pairs.left_out == "") & (subjects is None or pairs.subject.isin(subjects))]
        numbers, names = pd.factorize(pairs.subject)
        self.subjects = names.tolist()
        columns = (pairs["first"], pairs.second, pairs.interval, numbers)
        self.pairs = [Pair(*row) for row in zip(*(each.tolist() for each in columns), strict=True)]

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

    def of_some_subjects(self, most: int, seed: int) -> list[int]:
        """Return the numbers of at most so many pairs, taking subjects in a random order."""
        rank = np.random.default_rng(seed).permutation(len(self.subjects))
        return np.argsort([rank[pair.subject] for pair in self.pairs], kind="stable")[:most].tolist()

    def describe(self, numbers: Sequence[int]) -> tuple[list[list[int]], Pairs]:
        """Return the distinct scans of these pairs, by subject, and the pairs as indices into them."""
        chosen = [self.pairs[number] for number in numbers]
        by_subject: dict[int, set[int]] = defaultdict(set)
        for pair in chosen:
            by_subject[pair.subject] |= {pair.first, pair.second}
        groups = [sorted(scans) for scans in by_subject.values()]
        row = {scan: index for index, scan in enumerate(scan for group in groups for scan in group)}
        columns = zip(*((row[p.first], row[p.second], p.interval, p.subject) for p in chosen), strict=True)
        return groups, Pairs(*map(torch.tensor, (*columns, list(numbers))))


class PairBatches(torch.utils.data.Dataset):
    """Whole batches of a `PairDataset`, indexed by a list of pairs.

    A batch holds each scan once, however many of its pairs use it.

    Args:
        together: each subject has one draw of the transform. Otherwise each scan has.
    """

    def __init__(self, pairs: PairDataset, *, together: bool = True) -> None:
        self.pairs = pairs
        self.together = together

    def __getitem__(self, numbers: Sequence[int]) -> tuple[Tensor, Pairs]:
        groups, pairs = self.pairs.describe(numbers)
        groups = groups if self.together else [[scan] for group in groups for scan in group]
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
