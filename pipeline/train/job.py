"""Training by running the bundle's train config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..bundle import run_config
from ..cohort import AnyCohort, Cohort


def train(data: AnyCohort, out: str | Path, settings: Mapping[str, Any] | None = None) -> None:
    """Train on a preprocessed folder, or go on from the last epoch in `out`.

    Args:
        data: the folder, or its `Cohort`. It is read once, and the config's parts share it.
        settings: ids of `configs/train.json` and their values, such as `{"epochs": 10}`.
    """
    run_config("train.json", {**(settings or {}), "dataset_dir": Cohort.of(data), "bundle_root": Path(out)})
