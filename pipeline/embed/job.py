"""Embedding by running the bundle's inference config."""

from pathlib import Path

import pandas as pd

from ..bundle import run_config
from ..cohort import AnySource, Source
from .writer import EmbeddingWriter


def embed(
    model: str | Path, source: AnySource, out: str | Path, *, workers: int | None = None
) -> pd.DataFrame:
    """Write `embeddings.csv`, `trajectories.csv` and `qc.csv` to `out`, and return the latter's rows.

    The packaged config runs, not the one in `model`: a config is code, and a model may be a stranger's.
    """
    return embedded(model, source, out, workers).qc


def embedded(model: str | Path, source: AnySource, out: str | Path, workers: int | None) -> EmbeddingWriter:
    paths = {"bundle_root": Path(model), "dataset_dir": Source.of(source), "output_dir": Path(out)}
    return run_config("inference.json", {**paths, "workers": workers}).parser.get_parsed_content("writer")
