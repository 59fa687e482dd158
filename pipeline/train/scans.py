"""The scans that training reads, and their cache in the GPU's and the host's memory."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from monai.data import CacheDataset

from ...preprocessing import GRID_SIZE, Modality
from ..cohort import (
    DIGEST_COLUMNS,
    MIN_INTERVAL_DAYS,
    PAIRING_COLUMNS,
    Cohort,
    column_named,
    left_out_phrase,
    pairs_of,
)
from ..dataset import VolumeSet, modality_of, read_header, size_of
from ..errors import RefusalError
from ..runtime import available_bytes
from ..store import shareable_logger
from .ranks import world_size

GIB = 2**30
BYTES_PER_VOLUME = 4 * 64**3
# What a step needs for each scan of its batch, with room to spare. Both grow with `voxel_ratio`.
STEP_BYTES_PER_SCAN = {"cpu": 30 * 2**20, "cuda": 160 * 2**20}


class PairedScans:
    """The volumes of a preprocessed folder that are in a pair for training, by the rules of `PairDataset`.

    Attributes:
        items: for each, `image` (a path), and as far as the table has them, `age`, `simulated`, the raw
            scan's digests, and the columns that decide pairs. With a `val_column`, also `held_out`: whether
            the subject has 1, yes or true in it.
        first_scans: the same for the first scan of every subject, with a pair or not.
        recipe: how they were preprocessed.
    """

    def __init__(
        self,
        folder: str | Path | Cohort | None,
        *,
        min_interval_days: float = MIN_INTERVAL_DAYS,
        across_scanners: bool = False,
        val_column: str | None = None,
    ) -> None:
        if folder is None:
            raise RefusalError("Give dataset_dir: a folder that `lne preprocess` wrote.")
        volumes = VolumeSet.of(_as_cohort(folder))
        cohort, self.recipe = volumes.scans, volumes.recipe
        kept = ["image", "age", "simulated", *DIGEST_COLUMNS, *PAIRING_COLUMNS]
        if val_column is not None:
            marked = cohort[column_named(cohort, val_column)].str.lower().isin(("1", "1.0", "yes", "true"))
            cohort = cohort.assign(held_out=cohort.subject.isin(cohort.subject[marked]))
            kept.append("held_out")
        pairs = pairs_of(cohort, min_interval_days, across_scanners)
        used, left_out = pairs[pairs.left_out == ""], ""
        if len(used) < len(pairs):
            left_out = (
                f"Left out: {left_out_phrase(pairs, min_interval_days)}. "
                "The settings min_interval_days and across_scanners change that."
            )
        if used.empty:
            raise RefusalError(
                f"No subject in {folder} has two usable scans with a known time between them, "
                f"and training needs pairs of visits. {left_out}".strip()
            )
        self.first_scans: list[Any] = cohort.drop_duplicates("subject").filter(kept).to_dict("records")
        cohort = cohort.iloc[sorted({*used["first"], *used.second})]
        if left_out:
            shareable_logger.info(left_out)
        self.items: list[Any] = cohort.filter(kept).to_dict("records")


def _as_cohort(folder: str | Path | Cohort) -> Cohort:
    # MONAI's runner turns a name such as 2024 into a number.
    return folder if isinstance(folder, Cohort) else Cohort.of(str(folder))


def _recipe_in(folder: str | Path | Cohort | None) -> str:
    """Return the recipe of a folder's first volume. The network can be built without a folder."""
    header = None if folder is None else read_header(_as_cohort(folder).scans.image[0])
    return header.recipe if header else ""


def modality_in(folder: str | Path | Cohort | None) -> Modality:
    """Return the modality of a folder's volumes."""
    return modality_of(_recipe_in(folder))


def size_in(folder: str | Path | Cohort | None) -> int:
    """Return the edge of a folder's volumes."""
    return size_of(_recipe_in(folder))


def voxel_ratio(image: str | Path) -> float:
    """Return how many times as many voxels a stored volume has as the default."""
    header = read_header(image)
    return (size_of(header.recipe if header else "") / GRID_SIZE) ** 3


def _host_bytes() -> int:
    """Return this rank's share of the machine's free memory."""
    return available_bytes() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _cache_size(scans: int, spare_bytes: int, cache_gb: float | None, ratio: float) -> int:
    """Return how many scans fit in `cache_gb`, or without it in most of the spare memory."""
    room = 0.75 * (spare_bytes - GIB) if cache_gb is None else cache_gb * GIB
    return min(max(int(room // (ratio * BYTES_PER_VOLUME)), 0), scans)


def scans_that_fit(
    scans: int, batch_size: int, device: str | torch.device, cache_gb: float | None, ratio: float = 1
) -> int:
    """Return how many scans to cache on `device`: `cache_gb` of them, or what a step leaves room for."""
    on_gpu = torch.device(device).type == "cuda"
    free = torch.cuda.mem_get_info(device)[0] if on_gpu else _host_bytes()
    step = min(2 * batch_size, scans) // world_size() * STEP_BYTES_PER_SCAN["cuda" if on_gpu else "cpu"]
    step = int(step * ratio)
    if not on_gpu and step > free:
        raise RefusalError(
            f"A batch of {batch_size} pairs needs {step / GIB:.1f} GB and {free / GIB:.1f} GB are free. "
            "Lower the batch size."
        )
    return _cache_size(scans, free - step, cache_gb, ratio)


class ScanCache(CacheDataset):
    """A `CacheDataset` that fills what a step leaves of a GPU's memory, and then the host's.

    Args:
        transform: it puts each `image` on `device`, where every item is when it is read.
        cache_gb: the most that both hold together. By default, what is free.
        options: `CacheDataset`'s.
    """

    def __init__(
        self,
        data: Sequence[Any],
        transform: Callable[[Any], Any],
        *,
        device: str | torch.device,
        batch_size: int,
        cache_gb: float | None,
        **options: Any,
    ) -> None:
        self.device, scans, ratio = torch.device(device), len(data), voxel_ratio(data[0]["image"])
        if self.device.type == "cuda":
            self.on_device = scans_that_fit(scans, batch_size, device, None, ratio)
            count = _cache_size(scans, _host_bytes(), cache_gb, ratio)
            if cache_gb is None:
                count += self.on_device
        else:
            self.on_device = count = scans_that_fit(scans, batch_size, device, cache_gb, ratio)
        if count < scans:
            shareable_logger.info(f"The cache holds {count} of {scans} scans; the others are read from disk.")
        options.setdefault("cache_num", count)
        super().__init__(data, transform, **options)

    def _load_cache_item(self, idx: int) -> Any:
        item = super()._load_cache_item(idx)
        return item if idx < self.on_device else item | {"image": item["image"].to("cpu")}

    def _transform(self, index: int) -> Any:
        item = super()._transform(index)
        return item | {"image": item["image"].to(self.device)}
