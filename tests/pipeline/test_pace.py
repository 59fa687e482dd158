"""From training with an ageing axis to each subject's pace."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from stand_in import write_cohort

from lne.pipeline.cohort import pairs_of
from lne.pipeline.dataset import VolumeSettings, alignment_mark, read_volume, write_on_grid
from lne.pipeline.model import Linear, Model, paces
from lne.pipeline.predict import predict
from lne.pipeline.train import PairedScans, train
from lne.pipeline.train.handlers import run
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


def test_a_model_without_an_axis_gives_no_pace_and_says_so(lne, model, volumes, tmp_path):
    status, _, errors = lne("embed", model, volumes, tmp_path / "z")
    assert (status, "no ageing axis" in errors, (tmp_path / "z/pace.csv").exists()) == (0, True, False)
    heads = Model.load("starter").heads
    # These heads are another encoder's, for which every scan would be far from the training data.
    age, spread = replace(heads.age, scanners=None), replace(heads.spread, limit=float("inf"))
    heads = replace(heads, year=None, numbers={"age": age}, spread=spread)
    replace(Model.load(model), heads=heads).save(tmp_path / "m")
    found = predict(tmp_path / "m", volumes, tmp_path / "out")
    assert found.brain_age.notna().all()
    assert found.pace.isna().all()
    assert found.reason.str.contains("no pace: the model has no ageing axis").all()


def test_every_table_of_a_prediction_has_the_same_pace(volumes, tmp_path):
    found = predict("starter", volumes, tmp_path).groupby("subject").pace.first()
    z = pd.read_csv(tmp_path / "embeddings/embeddings.csv").z0
    assert found.iloc[0] == pytest.approx((z[1] - z[0]) / 1.5 / Model.load("starter").heads.year, abs=1e-3)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "embeddings/pace.csv").pace, found, atol=1e-4)


def test_a_childs_pace_is_in_no_table(volumes, tmp_path):
    images = [volumes / "0-0.nii.gz", volumes / "0-1.nii.gz"]
    pd.DataFrame({"subject": "a", "days": [0, 548], "image": images}).to_csv(tmp_path / "t.csv", index=False)
    starter = Model.load("starter")
    for estimate, age, has_pace in [(50, 9, False), (20, None, False), (20, 22, True), (50, None, True)]:
        head = replace(starter.heads.age, linear=Linear(torch.zeros(1024).double(), float(estimate)))
        model, out = (
            replace(starter, heads=replace(starter.heads, numbers={"age": head})),
            tmp_path / f"{estimate}{age}",
        )
        predict(model, tmp_path / "t.csv", out, age=age)
        for name in ("predictions.csv", "embeddings/pace.csv"):
            table = pd.read_csv(out / name)
            assert table.pace.notna().any() == has_pace != ("younger than" in str(table.reason[0]))
        assert len(pd.read_csv(out / "pace_by_region.csv")) == has_pace


def test_a_pace_follows_the_models_own_pair_rules_and_an_empty_one_has_its_reason(
    lne, model_with_axis, make_volumes, tmp_path
):
    scans = pd.read_csv(make_volumes(tmp_path, (2, 2, 2, 2, 2, 1), seed=3) / "cohort.csv")
    scans = scans.assign(days=[0, 548, 0, 60, 0, 20, 0, 548, 0, 548, 0], scanner=[*"AAAAAAABAAA"])
    scans.drop(columns=["years", "age"]).to_csv(tmp_path / "cohort.csv", index=False)
    for name, mask in zip(scans.image[8:10], np.eye(2), strict=True):
        voxels = read_volume(tmp_path / name)[0].numpy()
        write_on_grid(voxels, tmp_path / name, VolumeSettings().name, alignment_mark(mask))
    assert lne("embed", model_with_axis, tmp_path / "cohort.csv", tmp_path / "out")[0] == 0
    found = pd.read_csv(tmp_path / "out/pace.csv")
    assert found.pace[:2].tolist() == pytest.approx([1, 548 / 60], rel=0.4)
    assert found.pace[2:].isna().all()
    causes = ["too close", "scanner changed", "preprocessed apart", "only one"]
    assert [cause in reason for cause, reason in zip(causes, found.reason[2:], strict=True)] == [True] * 4
    assert pd.read_csv(tmp_path / "out/trajectories.csv").speed.notna().tolist() == [True] * 2 + [False] * 3
    assert len(PairedScans(tmp_path / "cohort.csv").items) == 2


def test_ages_in_whole_years_give_no_pace(volumes, tmp_path):
    images = [volumes / "0-0.nii.gz", volumes / "0-1.nii.gz"]
    pd.DataFrame({"subject": "a", "age": [60, 61], "image": images}).to_csv(tmp_path / "t.csv", index=False)
    found = predict("starter", tmp_path / "t.csv", tmp_path / "out")
    assert found.pace.isna().all()
    assert found.reason.str.contains("no pace: ages in whole years").all()
    assert "Pace:" not in (tmp_path / "out/subjects/sub-a.html").read_text(encoding="utf-8")


def test_a_pace_is_the_least_squares_slope_and_crosses_no_change_of_scanner(rng):
    years, position = np.array([0, 1, 2.5, 6, 0, 1, 3, 0, 2, 0]), rng.normal(size=10)
    cohort = pd.DataFrame({"subject": [*"bbbbaaaccd"], "years": years, "scanner": [*"1111122121"]})
    found = paces(cohort, pairs_of(cohort), position, 0.5)
    assert found.subject.tolist() == [*"bacd"]
    np.testing.assert_allclose(found.follow_up, [6, 2, np.nan, np.nan])
    expected = [np.polyfit(years[:4], position[:4], 1)[0], (position[6] - position[5]) / 2, np.nan, np.nan]
    np.testing.assert_allclose(found.pace, 2 * np.array(expected))
    assert (found.reason != "").tolist() == found.pace.isna().tolist()


def test_rescans_are_z_scored_seeded_unlike_each_other_and_as_far_off_as_real_ones(preprocessed):
    volume = read_volume(preprocessed / pd.read_csv(preprocessed / "cohort.csv").image[0])
    copies, before = volume.repeat(6, 1, 1, 1), torch.get_rng_state()
    ours, again = (RandRescan().set_random_state(0)(copies) for _ in range(2))
    assert torch.equal(ours, again)
    assert torch.equal(copies[5], volume[0])
    assert torch.equal(torch.get_rng_state(), before)
    assert (ours[0].mean(), ours[0].std()) == pytest.approx((0, 1), abs=1e-4)
    assert 0.03 < (ours[:3] - ours[3:]).std() < 0.06
