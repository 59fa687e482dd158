"""Which regions drive a subject's pace."""

from functools import cache

import numpy as np
import pandas as pd
import torch

from ...models import encode
from ...preprocessing import REGIONS, region_shares
from .embeddings import Embeddings
from .pace import sound_pairs
from .slopes import scan_weights

ELSEWHERE = "elsewhere"
PARTS = [name for name in REGIONS if name != "brain"]


@cache
def _apart(size: int) -> torch.Tensor:
    """Return (1 + R, 1, N, N, N): nothing, then the shares of the `PARTS`, each less the earlier ones'."""
    left, parts = torch.ones(()), [torch.zeros(size, size, size)]
    for name in PARTS:
        parts.append(torch.minimum(torch.from_numpy(region_shares(size)[name]), left))
        left = left - parts[-1]
    return torch.stack(parts)[:, None]


def pace_by_region(embeddings: Embeddings) -> pd.DataFrame:
    """Return a row for each `subject` with a pace, and a column for each region's part of it.

    A region's part is the pace that the model gives if only that region follows the subject's trend.
    `ELSEWHERE` has the rest, so a row sums to the pace.
    """
    paces, rows = embeddings.paces.set_index("subject").pace.dropna(), {}
    pairs = sound_pairs(embeddings.volumes.scans, embeddings.pairs)
    for subject, own in pairs[pairs.subject.isin(paces.index)].groupby("subject", sort=False):
        weights, years = scan_weights(own).loc[subject], float(own.interval.max())
        images = embeddings.volumes.read(weights.index)
        trend = years * torch.tensordot(torch.tensor(weights.to_numpy(), dtype=images.dtype), images, 1)
        aged = images.mean(0) + trend * (_apart(embeddings.encoder.size) - 0.5)
        position = encode(embeddings.encoder, aged.__getitem__, range(len(aged)))[:, 0].numpy()
        rows[subject] = (position[1:] - position[0]) / years / embeddings.year
    table = pd.DataFrame(
        np.reshape([*rows.values()], (-1, len(PARTS))), pd.Index(rows, name="subject"), PARTS
    )
    return table.assign(**{ELSEWHERE: paces - table.sum(axis=1)}).reset_index()
