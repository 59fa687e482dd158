"""The report of cohorts that lack what most have. The stored predictions are random numbers."""

import numpy as np
import pandas as pd
import pytest
import torch

from lne.pipeline.model import write_tensors
from lne.pipeline.study import scores
from lne.pipeline.study.design import Design
from lne.pipeline.study.report import write_report
from lne.pipeline.study.settings import Settings
from lne.pipeline.study.splits import draw_split, units_of
from lne.pipeline.study.targets import parse_targets, task_of

AGES = np.linspace(12, 24, 16)
CASES = {
    "no age and one fold": ({"dx": ["a", "b"] * 8}, ["dx=a,b"], [], ["ae"], 1, "frozen ae has AUC"),
    "controls alone": ({"score": AGES}, ["score"], [], [], 4, "has R²"),
    "scratch alone": ({"age": AGES}, ["age"], [], ["scratch"], 2, "fine-tuned scratch has R²"),
    "no like ages": ({"age": AGES, "dx": ["a"] * 8 + ["b"] * 8}, [], ["dx=a,b"], ["lne"], 2, "No score"),
}


@pytest.mark.parametrize(
    ("columns", "targets", "visit", "methods", "folds", "says"), CASES.values(), ids=CASES
)
def test_the_report_says_what_there_is(
    make_cohort, rng, tmp_path, monkeypatch, columns, targets, visit, methods, folds, says
):
    monkeypatch.setattr(scores, "RESAMPLES", 100)
    cohort = make_cohort([2] * 16, **columns)
    tasks = [task_of(target, cohort) for target in parse_targets(targets, visit, None)]
    split = draw_split(cohort, tasks, units_of(cohort, None), folds, 0.1, 0)
    design = Design(tmp_path, cohort, split, Settings({"device": "cpu"}, None), "drawn")
    for job in design.jobs(tasks, methods, None, finetune=True):
        for task, sides, encoder in job.missing():
            tested = task.examples.person[sides == "test"]
            result = {"predicted": torch.randn(len(tested)), "z": torch.randn(tested.nunique(), 8)}
            write_tensors(result, job.place.head(task, encoder))
        job.place.embeddings.parent.mkdir(parents=True, exist_ok=True)
        np.save(job.place.embeddings, rng.normal(size=(32, 8)))
    write_report(design, tasks)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert says in page
    assert not any(word in page for word in (" nan", ">nan", " None", "simulated"))
    assert set(pd.read_csv(tmp_path / "predictions.csv").method) == {
        *methods,
        "random",
        "voxels",
        "covariates",
    }
