import re
import shlex
from pathlib import Path

import pandas as pd
from matplotlib.image import imread

import lne.pipeline.cli.demo as demo
from lne.pipeline.model import Model

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")


def test_the_demo_runs_every_stage_and_draws_arrows(lne, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "SUBJECTS", 8)
    monkeypatch.setattr(demo, "VISITS", 2)
    monkeypatch.setitem(demo.TRAINING, "epochs", 1)
    monkeypatch.setitem(demo.STUDY["settings"], "epochs", 1)
    status, _, errors = lne("demo", tmp_path)
    assert status == 0, errors
    assert "simulated" in errors
    assert (pd.read_csv(tmp_path / "embeddings/trajectories.csv").speed > 0).tolist() == [True] * 8
    plot = imread(tmp_path / "arrows.png")[:, :800, :3]
    assert (plot.std(axis=-1) > 0.1).sum() > 50
    assert "These scans are <b>simulated</b>" in (tmp_path / "study/report.html").read_text(encoding="utf-8")
    predicted = (
        pd.read_csv(tmp_path / "study/predictions.csv").groupby(["method", "encoder"]).target.nunique()
    )
    assert predicted[["lne", "scratch"]].tolist() == [2, 2, 2]
    assert Model.load(tmp_path / "study/model").settings["method"] == "lne"
    monkeypatch.chdir(tmp_path)
    follow_the_tutorial(lne)


def follow_the_tutorial(lne):
    """Run the tutorial in a demo's folder, whose cohort and study stand in for its larger ones."""
    Path("data").symlink_to("preprocessed")
    script = "".join(re.findall(r"```sh\n(.+?)```", TUTORIAL, re.DOTALL)).replace("\\\n", "")
    for line in script.splitlines():
        if not line.startswith(("lne simulate raw", "lne study")):
            status, _, errors = lne(*shlex.split(line)[1:])
            assert status == 0, errors
    assert Path("raw/cohort.csv").read_text(encoding="utf-8").splitlines()[0] in TUTORIAL
    assert all(map(Path.exists, map(Path, re.findall(r"`(\w+/\w+\.(?:csv|html))`", TUTORIAL))))
    predictions = pd.read_csv("predictions/predictions.csv")
    assert predictions[["brain_age", "brain_change"]].notna().all(axis=None)

    (example,) = re.findall(r"```python\n(.+?)```", TUTORIAL, re.DOTALL)
    exec(example, names := {})
    assert names["subjects"].truth.corr(names["subjects"].ventricle_change) > 0.8
