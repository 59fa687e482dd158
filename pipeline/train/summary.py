"""What the finished network makes of a sample of the cohort, for the run's report."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from monai.networks.utils import eval_mode

from ...models import Encoder
from ..report import Arrows, write_training_page
from .clusters import encode_scans, require_informative
from .pairs import PairDataset

PAIRS_SHOWN = 300
AVERAGED = 12


def _arrows(encoder: Encoder, dataset: PairDataset) -> Arrows:
    """Return the pairs of a fixed random choice of subjects, about `PAIRS_SHOWN` of them at most."""
    groups, pairs = dataset.describe(dataset.of_some_subjects(PAIRS_SHOWN, 0))
    scans = [scan for group in groups for scan in group]
    require_informative(encoded := encode_scans(encoder, dataset, scans))
    z = encoded.numpy()
    ages = np.array([dataset.scans.data[scan].get("age", np.nan) for scan in scans], dtype=float)
    return Arrows(z[pairs.first.numpy()], z[pairs.second.numpy()], ages[pairs.first.numpy()])


def _reconstructed(network: Any, sides: Iterable[PairDataset]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of some subjects' scans and of their reconstructions: a bundle shows nobody's brain."""
    scans = [(side, scan) for side in sides for scan in {p.subject: p.first for p in side.pairs}.values()]
    images = torch.stack([side.read([scan])[0] for side, scan in scans[:AVERAGED]])
    with eval_mode(network):
        decoded = network.decoder(network.encoder(images.to(next(network.parameters()).device)))
    return images.mean(0).cpu().numpy(), decoded.mean(0).cpu().numpy()


def write_summary(
    network: Any,
    encoder: Encoder,
    training: PairDataset,
    validation: PairDataset,
    rows: list[dict[str, float]],
    path: Path,
) -> None:
    sides = {"training": training, "validation": validation}
    arrows = {name: _arrows(encoder, side) for name, side in sides.items()}
    counts = {name: {"subjects": len(side.subjects), "pairs": len(side)} for name, side in sides.items()}
    volumes = _reconstructed(network, (validation, training)) if hasattr(network, "decoder") else None
    write_training_page(path, pd.DataFrame(rows), counts, arrows, volumes)
