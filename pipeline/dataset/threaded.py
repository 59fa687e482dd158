"""Reading a batch's scans on every core."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from monai.data import Dataset


def read_in_parallel(dataset: Dataset, indices: Sequence[int]) -> list[Any]:
    """Return these items, in order. Unzipping a volume takes half as long as encoding it."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(dataset.__getitem__, indices))


class ThreadedDataset(Dataset):
    """Give a DataLoader the items of a batch by `read_in_parallel`."""

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        return read_in_parallel(self, indices)
