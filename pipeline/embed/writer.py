"""Writing z for each scan, the length of Δz for each pair, and the pace of each subject."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from ignite.engine import Events
from monai.utils import CommonKeys

from ..cohort import write_table
from ..cohort.pairs import pairs_of
from ..cohort.timing import CAUTION
from ..errors import RefusalError
from ..folder import claim, claimed
from ..model import TrainedModel, fingerprint
from ..progress import console, tracked
from .source import KIND, VolumesFor


def trajectories(cohort: pd.DataFrame, pairs: pd.DataFrame, z: np.ndarray) -> pd.DataFrame:
    """Return the pairs of `pairs_of`, each with its interval in years, its speed ‖Δz‖ and any caution."""
    early, late = (cohort.iloc[pairs[end]].reset_index(drop=True) for end in ("first", "second"))
    ends = zip(pairs["first"], pairs.second, strict=True)
    lengths = np.array([np.linalg.norm(z[j].astype(np.float64) - z[i]) for i, j in ends])
    caution = pairs.left_out.astype(str)
    return pd.DataFrame(
        {
            "subject": early.subject,
            "session_from": early.session,
            "session_to": late.session,
            "interval": pairs.interval.round(6),
            "speed": lengths / pairs.interval,
            "caution": caution.where(caution != "", early.get(CAUTION, "")),
        }
    )


def paces(cohort: pd.DataFrame, pairs: pd.DataFrame, position: np.ndarray) -> pd.DataFrame:
    """Return each subject's least-squares slope of `position` on time, over the pairs without a fault."""
    pairs = pairs[pairs.left_out == ""]
    first, second, interval = (pairs[name].to_numpy() for name in ("first", "second", "interval"))
    moved = position[second].astype(np.float64) - position[first]
    rows = pd.DataFrame({"moved": moved * interval, "weight": interval**2, "interval": interval})
    own = rows.groupby(pd.Series(cohort.subject.to_numpy()[first], name="subject"), sort=False)
    table = {"follow_up": own.interval.max().round(6), "pace": own.moved.sum() / own.weight.sum()}
    return pd.DataFrame(table).reset_index()


class EmbeddingWriter:
    """Gather an evaluator's z, in the order of `volumes.cohort`, and write the tables when it ends."""

    def __init__(self, *, model: TrainedModel, volumes: VolumesFor) -> None:
        self.volumes = volumes
        self.has_axis = model.has_axis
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
        raw = cohort.get("image_digest", [""] * len(cohort))
        uses = [use or self.uses.get(each, "") for use, each in zip(self.used_for, raw, strict=True)]
        self.qc = self.volumes.qc.merge(who.assign(used_for=uses), how="left").fillna({"used_for": ""})
        pairs = pairs_of(cohort)
        speeds = trajectories(cohort, pairs, z)
        doubtful = speeds[speeds.caution != ""]
        with claimed(out, KIND, self.volumes.settings):
            write_table(self.qc, out / "qc.csv")
            write_table(speeds.drop(columns="caution"), out / "trajectories.csv")
            write_table(doubtful.drop(columns="speed"), out / "cautions.csv")
            if self.has_axis:
                write_table(paces(cohort, pairs, z[:, 0]), out / "pace.csv")
            write_table(who.join(pd.DataFrame(z).add_prefix("z")), out / "embeddings.csv")
        if len(doubtful):
            counts = ", ".join(f"{why} {count}" for why, count in doubtful.caution.value_counts().items())
            console.print(f"cautions.csv lists the pairs whose speed is not to be trusted: {counts}.")
