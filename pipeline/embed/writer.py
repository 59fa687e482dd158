"""Writing z for each scan, the length of Δz for each pair, and the pace of each subject."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from ignite.engine import Events
from monai.utils import CommonKeys

from ..cohort import DIGEST_COLUMNS, as_csv
from ..errors import RefusalError
from ..model import NO_AXIS, TrainedModel, faults_of, fingerprint, paces
from ..runtime import console, tracked
from ..store import claim, claimed, write_files
from .source import KIND, VolumesFor


def trajectories(cohort: pd.DataFrame, pairs: pd.DataFrame, z: np.ndarray) -> pd.DataFrame:
    """Return each pair with its interval in years, and its speed ‖Δz‖ or the `caution` that it has none."""
    early, late = (cohort.iloc[pairs[end]].reset_index(drop=True) for end in ("first", "second"))
    ends = zip(pairs["first"], pairs.second, strict=True)
    lengths = np.array([np.linalg.norm(z[j].astype(np.float64) - z[i]) for i, j in ends])
    caution = faults_of(cohort, pairs)
    return pd.DataFrame(
        {
            "subject": early.subject,
            "session_from": early.session,
            "session_to": late.session,
            "interval": pairs.interval.round(6),
            "speed": (lengths / pairs.interval).where(caution == ""),
            "caution": caution,
        }
    )


class EmbeddingWriter:
    """Gather an evaluator's z, in the order of `volumes.cohort`, and write the tables when it ends."""

    def __init__(self, *, model: TrainedModel, volumes: VolumesFor) -> None:
        self.volumes = volumes
        self.model = model
        self.uses = {scan: use for use, scans in model.fingerprints.items() for scan in scans}

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._gather)
        engine.add_event_handler(Events.COMPLETED, self._write)

    def _start(self, engine: Any) -> None:
        # To refuse another run's folder before the work rather than after it.
        claim(self.volumes.out, KIND, self.volumes.settings, results=("embeddings.csv",)).release()
        self._parts: list[torch.Tensor] = []
        self.used_for: list[str] = []
        self._progress = iter(
            tracked(range(engine.state.epoch_length), engine.state.epoch_length, "Embedding")
        )
        next(self._progress)

    def _gather(self, engine: Any) -> None:
        self._parts.append(engine.state.output[CommonKeys.PRED].cpu())
        self.used_for += [
            self.uses.get(fingerprint(image), "") for image in engine.state.batch[CommonKeys.IMAGE]
        ]
        next(self._progress, None)

    def _write(self) -> None:
        cohort, out, z = self.volumes.cohort, self.volumes.out, torch.cat(self._parts).numpy()
        self.z = z
        if not np.isfinite(z).all():
            raise RefusalError(
                "The model gives z that are not finite. Its weights are damaged: train it again."
            )
        who = cohort[["subject", "session"]]
        # A raw scan gives another volume on another processor, or when it is aligned with other visits.
        raw = cohort.filter(DIGEST_COLUMNS).to_numpy()
        uses = [
            next(filter(None, [use, *map(self.uses.get, digests)]), "")
            for use, digests in zip(self.used_for, raw, strict=True)
        ]
        self.qc = self.volumes.qc.merge(who.assign(used_for=uses), how="left").fillna({"used_for": ""})
        self.pairs = self.model.pairs_of(cohort)
        self.paces = paces(cohort, self.pairs, z[:, 0], self.model.year)
        speeds = trajectories(cohort, self.pairs, z)
        withheld = speeds[speeds.caution != ""]
        tables = {
            "qc.csv": self.qc,
            "trajectories.csv": speeds.drop(columns="caution"),
            "cautions.csv": withheld.drop(columns="speed"),
            "pace.csv": self.paces,
            "embeddings.csv": who.join(pd.DataFrame(z).add_prefix("z")),
        }
        if self.model.year is None:
            del tables["pace.csv"]
        with claimed(out, KIND, self.volumes.settings):
            write_files(out, {name: as_csv(table).encode() for name, table in tables.items()})
        if len(withheld):
            counts = ", ".join(f"{why} {count}" for why, count in withheld.caution.value_counts().items())
            console.print(f"cautions.csv lists the pairs that have no speed, and count in no pace: {counts}.")
        if len(speeds) and self.model.year is None:
            console.print(f"There is no pace: {NO_AXIS}.")
        elif len(speeds) and self.model.is_simulated:
            console.print("The model learned from simulated follow-up.")
