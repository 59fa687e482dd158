"""From training with an ageing axis to each subject's pace."""

import numpy as np
import pandas as pd
import pytest
import torch
from stand_in import write_cohort

from lne.pipeline.cohort.pairs import pairs_of
from lne.pipeline.embed.writer import paces
from lne.pipeline.preprocess.volumes import read_volume
from lne.pipeline.train import run, train
from lne.pipeline.train.rescan import RandRescan


def test_unseen_subjects_age_a_year_a_year_and_twice_that_if_their_visits_are_twice_as_close(
    lne, tmp_path, monkeypatch
):
    monkeypatch.setattr(run, "write_summary", lambda *_: None)
    write_cohort(tmp_path, 48)
    rows = pd.read_csv(tmp_path / "cohort.csv").drop(columns="age").query("years in (0, 3)")
    rows[:-4].to_csv(tmp_path / "seen.csv", index=False)
    rows[-4:].assign(years=[0, 3, 0, 1.5]).to_csv(tmp_path / "new.csv", index=False)
    train(tmp_path / "seen.csv", tmp_path / "model", {"epochs": 1, "batch_size": 5})
    status, _, errors = lne("embed", tmp_path / "model", tmp_path / "new.csv", tmp_path / "out")
    assert (status, "pace.csv" in errors) == (0, True)
    found = pd.read_csv(tmp_path / "out/pace.csv", index_col="subject").pace
    assert found.to_dict() == pytest.approx({"s10": 1, "s11": 2}, rel=0.25)


def test_a_model_without_an_axis_gives_no_pace(lne, model, volumes, tmp_path):
    status, _, errors = lne("embed", model, volumes / "0-0.nii.gz", tmp_path)
    assert (status, "pace" in errors, (tmp_path / "pace.csv").exists()) == (0, False, False)


def test_a_pace_is_the_least_squares_slope_and_crosses_no_change_of_scanner(rng):
    years, position = np.array([0, 1, 2.5, 6, 0, 1, 3, 0, 2, 0]), rng.normal(size=10)
    cohort = pd.DataFrame({"subject": [*"bbbbaaaccd"], "years": years, "scanner": [*"1111122121"]})
    found = paces(cohort, pairs_of(cohort), position)
    assert found.subject.tolist() == ["b", "a"]
    assert found.follow_up.tolist() == [6, 2]
    expected = [np.polyfit(years[:4], position[:4], 1)[0], (position[6] - position[5]) / 2]
    np.testing.assert_allclose(found.pace, expected)
    assert paces(cohort[-1:], pairs_of(cohort[-1:]), position).empty


def test_rescans_are_z_scored_seeded_unlike_each_other_and_as_far_off_as_real_ones(preprocessed):
    volume = read_volume(preprocessed / pd.read_csv(preprocessed / "cohort.csv").image[0])
    copies, before = volume.repeat(6, 1, 1, 1), torch.get_rng_state()
    ours, again = (RandRescan().set_random_state(0)(copies) for _ in range(2))
    assert torch.equal(ours, again)
    assert torch.equal(copies[5], volume[0])
    assert torch.equal(torch.get_rng_state(), before)
    assert (ours[0].mean(), ours[0].std()) == pytest.approx((0, 1), abs=1e-4)
    assert 0.03 < (ours[:3] - ours[3:]).std() < 0.06
