import pandas as pd
from matplotlib.image import imread

from lne.pipeline import demo


def test_the_demo_runs_every_stage_and_draws_arrows(lne, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "SUBJECTS", 6)
    monkeypatch.setattr(demo, "VISITS", 2)
    monkeypatch.setitem(demo.TRAINING, "epochs", 1)
    short = {"targets": ["age"], "methods": [], "folds": 2, "settings": {"epochs": 1}}
    monkeypatch.setattr(demo, "STUDY", short)
    status, _, errors = lne("demo", tmp_path)
    assert status == 0
    assert "simulated" in errors
    assert (pd.read_csv(tmp_path / "embeddings/trajectories.csv").speed > 0).tolist() == [True] * 6
    plot = imread(tmp_path / "arrows.png")[:, :800, :3]
    assert (plot.std(axis=-1) > 0.1).sum() > 50
    assert "These scans are <b>simulated</b>" in (tmp_path / "study/report.html").read_text(encoding="utf-8")
