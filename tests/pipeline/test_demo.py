import pandas as pd
from matplotlib.image import imread

from lne.pipeline import demo


def test_the_demo_runs_every_stage_and_draws_arrows(lne, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "SUBJECTS", 4)
    monkeypatch.setattr(demo, "VISITS", 2)
    monkeypatch.setitem(demo.TRAINING, "epochs", 1)
    status, _, errors = lne("demo", tmp_path)
    assert status == 0
    assert "simulated" in errors
    assert (pd.read_csv(tmp_path / "embeddings/trajectories.csv").speed > 0).tolist() == [True] * 4
    plot = imread(tmp_path / "arrows.png")[:, :800, :3]
    assert (plot.std(axis=-1) > 0.1).sum() > 50
