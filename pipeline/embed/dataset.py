"""Reading a batch's scans on every core."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from monai.data import Dataset


class ThreadedDataset(Dataset):
    """Load the items of a batch in parallel. Unzipping a volume takes half as long as encoding it."""

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(self.__getitem__, indices))
