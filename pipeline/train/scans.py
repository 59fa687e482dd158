"""The scans that training reads, and how many of them the cache may hold."""

from pathlib import Path
from typing import Any

import torch

from ..cohort import read_source
from ..errors import RefusalError
from ..memory import available_bytes
from ..preprocess.volumes import common_recipe
from ..progress import console

GIB = 2**30
BYTES_PER_VOLUME = 4 * 64**3
# What a step needs for each scan of its batch, with room to spare.
STEP_BYTES_PER_SCAN = {"cpu": 30 * 2**20, "cuda": 160 * 2**20}


class PairedScans:
    """The volumes of a preprocessed folder whose subject has another visit.

    Attributes:
        items: for each, `image` (a path), `subject`, `years`, and `age` if the table has it.
        recipe: how they were preprocessed.
    """

    def __init__(self, folder: str | Path | None) -> None:
        if folder is None:
            raise RefusalError("Give dataset_dir: a folder that `lne preprocess` wrote.")
        cohort = read_source(str(folder))
        cohort = cohort[cohort.subject.duplicated(keep=False)]
        if cohort.empty:
            raise RefusalError(f"No subject in {folder} has two scans, and training needs pairs of visits.")
        recipe = common_recipe(list(cohort.image))
        if recipe is None:
            raise RefusalError(f"{folder} holds no preprocessed volumes. Run `lne preprocess` on it first.")
        if cohort.years.isna().any():
            raise RefusalError(f"{folder} does not say when its scans were taken. Preprocess from a table.")
        self.recipe = recipe
        self.items: list[Any] = cohort.filter(["image", "subject", "years", "age"]).to_dict("records")


def scans_that_fit(scans: int, batch_size: int, device: str | torch.device, cache_gb: float | None) -> int:
    """Return how many scans to cache on `device`: `cache_gb` of them, or what a step leaves room for."""
    on_gpu = torch.device(device).type == "cuda"
    free = torch.cuda.mem_get_info(device)[0] if on_gpu else available_bytes()
    step = min(2 * batch_size, scans) * STEP_BYTES_PER_SCAN["cuda" if on_gpu else "cpu"]
    if not on_gpu and step > free:
        raise RefusalError(
            f"A batch of {batch_size} pairs needs {step / GIB:.1f} GB and {free / GIB:.1f} GB are free. "
            "Lower the batch size."
        )
    room = 0.75 * (free - step - GIB) if cache_gb is None else cache_gb * GIB
    count = min(max(int(room // BYTES_PER_VOLUME), 0), scans)
    if count < scans:
        console.print(f"The cache holds {count} of {scans} scans; the others are read from disk when needed.")
    return count
