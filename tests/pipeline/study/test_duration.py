import numpy as np
import pandas as pd
import pytest

from lne.models import method_names
from lne.pipeline.study import job, study
from lne.pipeline.study.plan.settings import chosen_methods
from lne.pipeline.study.run import duration


class Started(Exception):
    pass


def test_jobs_go_to_the_first_free_worker():
    assert [duration.finishing_time([5, 1, 1, 4], workers) for workers in (1, 2, 9)] == [11, 6, 5]


def test_all_is_every_method_after_those_named_first():
    first, *others = chosen_methods(["ae", "ALL"])
    assert (first, others) == ("ae", [name for name in method_names() if name != "ae"])


def test_a_default_study_says_how_long_it_will_take_before_it_starts(
    make_volumes, tmp_path, monkeypatch, capsys
):
    def start(jobs, _pool, _machine):
        raise Started(jobs)

    def finishing_time(seconds, workers):
        assert all(0 < each < np.inf for each in seconds)
        return 7.25 * 3600 + 60

    monkeypatch.setattr(job, "run_jobs", start)
    monkeypatch.setattr(duration, "FEWEST_PASSES", 100)
    monkeypatch.setattr(duration, "finishing_time", finishing_time)
    data = make_volumes(tmp_path / "data", (2,) * 8)
    with pytest.raises(Started) as started:
        study(data, tmp_path / "out", ["age"], folds=2, settings={"device": "cpu"}, workers=1)
    assert "The study will take about 7.3 hours" in capsys.readouterr().err
    assert not [*(tmp_path / "out").rglob("*.pt")]

    (jobs,) = started.value.args
    assert {each.place.method for each in jobs if each.finetune_epochs} == {"lne", "scratch"}
    settings = job.Settings({}, None)
    passes = pd.DataFrame([duration.passes_left(each, settings) for each in jobs[:2]])
    # Six subjects train the final model and three a fold's: 50 epochs and four more pilots of five. The
    # fold's two validation subjects count in its 25 epochs of fine-tuning.
    assert passes.pretraining.tolist() == [70 * 12, 70 * 6]
    first_stage = settings["anatomy_steps"] * duration.SCANS_PER_ANATOMY_STEP
    assert passes.finetuning.tolist() == [first_stage, first_stage + 25 * 10]
