"""Running `lne train`'s config for a fixed amount of processor time."""

import time
from pathlib import Path
from typing import Any

import pandas as pd
from ignite.engine import Engine, Events

from lne.pipeline.bundle import WEIGHTS, packaged_config
from lne.pipeline.train import train

BATCH_SIZE = 16


class StopAfter:
    """End training with the first step past so many seconds of processor time, clustering included."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def attach(self, engine: Engine) -> None:
        end = time.process_time() + self.seconds

        @engine.on(Events.ITERATION_COMPLETED)
        def stop() -> None:
            # A run's report needs one whole epoch.
            if time.process_time() > end and engine.state.epoch > 1:
                engine.terminate()


def pretrain(series: pd.DataFrame, out: Path, seconds: float, settings: dict[str, Any]) -> None:
    """Train on the scans and their times alone: the table has no age and no group."""
    if (out / "run" / WEIGHTS).exists():
        return
    out.mkdir(parents=True, exist_ok=True)
    series[["subject", "image", "years"]].to_csv(out / "cohort.csv", index=False)
    handlers = [{"_target_": "pretraining.StopAfter", "seconds": seconds}]
    handlers += packaged_config("train.json")["train"]["handlers"]
    common = {"epochs": 10_000, "anatomy_steps": 0, "batch_size": BATCH_SIZE, "train::handlers": handlers}
    train(out / "cohort.csv", out / "run", common | settings)
