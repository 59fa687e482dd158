"""Writing z for each scan and the length of Δz for each pair."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import torch
from ignite.engine import Events
from monai.utils import CommonKeys

from ..cohort import write_table
from ..errors import RefusalError
from ..folder import claim, claimed
from ..model import TrainedModel, fingerprint
from ..progress import console, tracked
from .source import KIND, VolumesFor

TRAJECTORY_COLUMNS = ["subject", "session_from", "session_to", "interval", "speed"]


def trajectories(cohort: pd.DataFrame, z: np.ndarray) -> pd.DataFrame:
    """Return every pair of a subject's timed visits, with its interval in years and its speed ‖Δz‖."""
    rows = []
    for subject, visits in cohort.dropna(subset="years").groupby("subject", sort=False):
        timed = zip(visits.years, visits.session, visits.index, strict=True)
        for (early, before, i), (late, after, j) in combinations(sorted(timed), 2):
            speed = np.linalg.norm(z[j].astype(np.float64) - z[i]) / (late - early)
            rows.append((subject, before, after, round(late - early, 6), speed))
    return pd.DataFrame(rows, columns=TRAJECTORY_COLUMNS)


class EmbeddingWriter:
    """Gather an evaluator's z, in the order of `volumes.cohort`, and write the tables when it ends."""

    def __init__(self, *, model: TrainedModel, volumes: VolumesFor) -> None:
        self.volumes = volumes
        self.uses = {scan: use for use, scans in model.fingerprints.items() for scan in scans}

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._gather)
        engine.add_event_handler(Events.COMPLETED, self._write)

    def _start(self, engine: Any) -> None:
        # To refuse another run's folder before the work rather than after it.
        claim(self.volumes.out, KIND, self.volumes.settings, results=("embeddings.csv",)).release()
        self.z: list[torch.Tensor] = []
        self.used_for: list[str] = []
        self._progress = iter(
            tracked(range(engine.state.epoch_length), engine.state.epoch_length, "Embedding")
        )
        next(self._progress)

    def _gather(self, engine: Any) -> None:
        self.z.append(engine.state.output[CommonKeys.PRED].cpu())
        self.used_for += [
            self.uses.get(fingerprint(image), "") for image in engine.state.batch[CommonKeys.IMAGE]
        ]
        next(self._progress, None)

    def _write(self) -> None:
        cohort, out, z = self.volumes.cohort, self.volumes.out, torch.cat(self.z).numpy()
        if not np.isfinite(z).all():
            raise RefusalError(
                "The model gives z that are not finite. Its weights are damaged: train it again."
            )
        who = cohort[["subject", "session"]]
        self.qc = self.volumes.qc.merge(who.assign(used_for=self.used_for), how="left").fillna(
            {"used_for": ""}
        )
        with claimed(out, KIND, self.volumes.settings):
            write_table(self.qc, out / "qc.csv")
            write_table(trajectories(cohort, z), out / "trajectories.csv")
            write_table(who.join(pd.DataFrame(z).add_prefix("z")), out / "embeddings.csv")
        if cohort.years.isna().any():
            console.print("File names tell no time, so some visits have no trajectory. List them in a table.")
