"""A run's folder is handed to others, and says nothing of the machine that trained it."""

import shutil
import socket

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lne.pipeline.train import train

HOST = "ward-7-workstation"


def test_no_file_or_name_holds_the_hosts_name_and_tensorboard_reads_every_epoch(
    model, volumes, tmp_path, monkeypatch
):
    run = shutil.copytree(model, tmp_path / "run")
    (run / f"tensorboard/events.out.tfevents.1.{HOST}.1.0").touch()
    monkeypatch.setattr(socket, "gethostname", lambda: HOST)
    train(volumes, run, {"epochs": 4, "batch_size": 2, "device": "cpu"})
    files = [path for path in run.rglob("*") if path.is_file()]
    assert not [path for path in files if HOST in path.name or HOST.encode() in path.read_bytes()]
    events = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("loss")
    assert [event.step for event in events] == [1, 2, 3, 4]
    expected = pd.read_csv(run / "metrics.csv").loss.tolist()
    assert [event.value for event in events] == pytest.approx(expected, abs=1e-5)
