"""What a model makes of a set of volumes: z for each scan, a speed for each pair, a pace for each subject."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ...models import Encoder, trajectory
from ..dataset import VolumeSet
from .change import subject_changes
from .heads import Number
from .noise import position_noise
from .pace import faults_of, paces, without_children


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The z of some volumes.

    Attributes:
        z: (N, D), a row for each of `volumes.scans`.
        used_for: for each, `training`, `validation` or `heads` if the model has seen it, and else ''.
        pairs: `pairs_of` the scans, by the model's rules.
        year: how far z0 moves in a typical year, or None if the model has no ageing axis.
        encoder: the network that gave z.
        age_head: the model's, if it has one. It tells who is too young for a pace.
    """

    volumes: VolumeSet
    z: np.ndarray
    used_for: list[str]
    pairs: pd.DataFrame
    year: float | None
    encoder: Encoder
    age_head: Number | None = None

    def with_ages(self, ages: pd.Series | float) -> "Embeddings":
        """Return these with other true ages, one for each of `volumes.scans`."""
        return replace(self, volumes=replace(self.volumes, scans=self.volumes.scans.assign(age=ages)))

    @property
    def qc(self) -> pd.DataFrame:
        """Every scan's verdict, failed ones too, with `used_for`."""
        uses = self.volumes.scans[["subject", "session"]].assign(used_for=self.used_for).astype(str)
        return self.volumes.qc.merge(uses, how="left").fillna({"used_for": ""})

    @cached_property
    def paces(self) -> pd.DataFrame:
        """The rows of `pace.csv`."""
        noise = None if self.year is None else position_noise(self.encoder, self.volumes)
        table = paces(self.volumes.scans, self.pairs, self.z[:, 0], self.year, noise)
        return without_children(table, self.volumes.scans, self.z, self.age_head) if self.age_head else table

    @cached_property
    def subject_changes(self) -> pd.DataFrame:
        """Each subject's measured change of each region, over the pairs that give the pace."""
        return subject_changes(self.volumes.scans, self.pairs, self.volumes.change)

    @cached_property
    def trajectories(self) -> pd.DataFrame:
        """Each pair with its `interval` in years, and its `speed` ‖Δz‖ or the `caution` that it has none."""
        scans, pairs = self.volumes.scans, self.pairs
        early, late = (scans.iloc[pairs[end]].reset_index(drop=True) for end in ("first", "second"))
        # A thousand pairs at a time: Δz of all of a large cohort's pairs would be several times its z.
        parts = (pairs[start : start + 1000] for start in range(0, len(pairs), 1000))
        speeds = [speed for part in parts for speed in np.linalg.norm(changes(self.z, part), axis=1)]
        caution = faults_of(scans, pairs)
        return pd.DataFrame(
            {
                "subject": early.subject,
                "session_from": early.session,
                "session_to": late.session,
                "interval": pairs.interval.round(6),
                "speed": pd.Series(speeds, dtype=float).where(caution == ""),
                "caution": caution,
            }
        )

    @property
    def table(self) -> pd.DataFrame:
        """The rows of `embeddings.csv`."""
        return self.volumes.scans[["subject", "session"]].join(pd.DataFrame(self.z).add_prefix("z"))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the files of `lne embed` by their names. `pace.csv` needs an ageing axis."""
        pairs = self.trajectories
        return {
            "qc.csv": self.qc,
            "trajectories.csv": pairs.drop(columns="caution"),
            "cautions.csv": pairs[pairs.caution != ""].drop(columns="speed"),
            **({} if self.year is None else {"pace.csv": self.paces}),
            "embeddings.csv": self.table,
        }


def changes(z: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    """Return Δz (P, D) in float64, for pairs whose `first` and `second` are rows of z (N, D)."""
    return trajectory(z[pairs["first"]].astype(float), z[pairs.second], pairs.interval.to_numpy())


def pair_inputs(z: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    """Return (P, 2 D): each pair's first z beside its Δz, which is what a head for pairs reads."""
    return np.hstack([z[pairs["first"]], changes(z, pairs)])
