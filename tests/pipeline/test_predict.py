"""`lne predict`, the starter weights, and exports."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from lne.bundles import PACKAGED
from lne.pipeline.bundle import WEIGHTS
from lne.pipeline.cohort import pairs_of
from lne.pipeline.dataset import read_volume
from lne.pipeline.model import Heads, Label, Linear, Model, Number, Spread, paces, read_encoder
from lne.pipeline.model.heads import OWN_SCANNER
from lne.pipeline.model.pace import without_children
from lne.pipeline.model.predictions import estimates
from lne.pipeline.stats import conformal_margin
from lne.pipeline.study.run.linear import fit_linear, fit_spread
from lne.pipeline.train import train

HOSTILE = "<img src=x onerror=alert(1)>"


def test_each_column_is_what_its_definition_says(rng):
    z, first = np.zeros((5, 1024)), torch.eye(1024).double()[0]
    z[:, 0], z[4, 1:] = [1, 4, 5, -2, 0], 9
    cohort = pd.DataFrame({"subject": [*"aaabc"], "session": [*"12311"], "years": [0, 1, 3, 0, 0]})
    age = Number(Linear(2 * first, 50), margin=6, slope=0.5, intercept=30, span=[40, 80])
    label = Label(["NC", "AD"], Linear(first, 0), Linear(torch.cat([0 * first, first]), -1), share=0.2)
    spread = fit_spread(rng.normal(size=(60, 1024)), pd.Series(range(60)))
    heads = Heads({"age": age}, {"dx": label}, spread, None, year=0.5, is_simulated=False)
    cohort, pairs = cohort.assign(age=[50, 51, 53, 20, np.nan]), pairs_of(cohort)
    found = estimates(heads, cohort, z, pairs, paces(cohort, pairs, z[:, 0], heads.year), np.zeros((5, 64)))
    np.testing.assert_equal(found.brain_age.to_numpy(), [52, 58, 60, np.nan, np.nan])
    assert [found.brain_age_low[0], found.brain_age_high[0]] == [46, 58]
    np.testing.assert_allclose(found.age_gap, [-3, 2.5, 3.5, np.nan, np.nan])
    ratio = np.exp([np.mean([3, 4 / 3, 0.5]) - 1] * 3 + [np.nan] * 2)
    np.testing.assert_allclose(found.probability_dx_AD, 0.2 * ratio / (0.2 * ratio + 0.8))
    assert [[why.partition(":")[0] for why in each] for each in found.notes[2:]] == [
        [],
        ["no pace"],
        ["no pace"],
    ]
    np.testing.assert_allclose(found.pace, [2 * np.polyfit([0, 1, 3], [1, 4, 5], 1)[0]] * 3 + [np.nan] * 2)
    assert found.cautions.tolist() == [
        [],
        [],
        [],
        ["no estimate: the model knows ages from 40 to 80"],
        ["no estimate: far from the training data"],
    ]


def test_an_interval_widens_with_the_scanners_distance_and_a_child_gets_no_number(rng):
    z, first = np.zeros((7, 1024)), torch.eye(1024).double()[0]
    z[:, 0] = [50, 50, 50, 50, 23, 30, 31]
    cohort = pd.DataFrame({"subject": [*"abcdeff"], "session": [*"1111112"], "years": [0] * 6 + [1]})
    cohort, pairs = cohort.assign(age=[50, 50, 50, np.nan, np.nan, 9, 10]), pairs_of(cohort)
    # The distance is the first coordinate.
    scanners = Spread(torch.zeros(64), torch.ones(64), first[None, :64], torch.tensor([0.5**0.5]), 1.0)
    appearance = np.outer([1, 4 * OWN_SCANNER, 49 * OWN_SCANNER, 1, 1, 1, 1], first[:64])
    age = Number(Linear(first, 0), 5, 1, 0, [20, 80], scanners, widening=0.5)
    spread = replace(fit_spread(rng.normal(size=(60, 1024)), pd.Series(range(60))), limit=np.inf)
    heads = Heads({"age": age}, {}, spread, None, year=1.0, is_simulated=False)
    subjects = without_children(paces(cohort, pairs, z[:, 0], 1.0), cohort, z, age)
    found = estimates(heads, cohort, z, pairs, subjects, appearance)
    np.testing.assert_allclose(found.brain_age_high, [55, 60, np.nan, 55, np.nan, np.nan, np.nan], atol=1e-4)
    assert found.pace.isna().all()
    reasons = ["; ".join(row.cautions + row.notes) for row in found.itertuples()]
    for row, words in {
        1: "widened",
        2: "too unlike",
        3: "no age gap",
        4: "give the age",
        5: "no pace: young",
    }.items():
        assert words in reasons[row]


@pytest.mark.parametrize("subjects", [5, 12, 60])
def test_the_margin_holds_nine_in_ten_new_subjects_however_often_each_was_scanned(rng, subjects):
    held = []
    for _ in range(150):
        errors, visits = rng.normal(size=subjects), rng.integers(1, 4, subjects)
        person = np.repeat(range(subjects), visits + 20 * (abs(errors) < 0.3))
        margin = conformal_margin(pd.Series(errors[person]), pd.Series(person), 0.9)
        held.append(abs(rng.normal(size=200)) <= margin)
    assert 0.885 < np.mean(held) < 0.94


def test_repeated_visits_do_not_lead_a_head_to_overfit(rng):
    person = np.repeat(range(40), 3)
    z, y = rng.normal(size=(40, 1024))[person], rng.normal(size=40)[person]
    linear = fit_linear(z, pd.DataFrame({"person": person, "unit": person, "y": y}), is_label=False)
    assert linear(z).std() < 0.5 * y.std()
    z[:, :100] += y[:, None]
    linear = fit_linear(z, pd.DataFrame({"person": person, "unit": person, "y": 50 + 10 * y}), is_label=False)
    # With fewer subjects than inputs, even no penalty recovers only this share of the effect.
    share = 40 * 100 / (40 * 100 + 1024)
    assert linear(np.outer([-1, 1], np.arange(1024) < 100)) == pytest.approx(
        50 + share * np.array([-10, 10]), abs=1
    )


def test_new_scans_like_the_cohorts_are_not_far_from_it(rng):
    mix = rng.normal(size=(30, 1024))
    seen, new = (rng.normal(size=(count, 30)) @ mix for count in (80, 500))
    spread = fit_spread(seen, pd.Series(range(80)))
    assert np.median(spread.distance(new)) == pytest.approx(1, abs=0.12)
    assert (
        (spread.distance(new) > spread.limit).mean()
        < 0.02
        < 0.98
        < (spread.distance(3 * new) > spread.limit).mean()
    )


def test_the_starter_tells_its_youngest_head_from_its_oldest_and_gives_a_phantom_no_number(
    lne, data, tmp_path
):
    young, *_, old = pd.read_csv(data / "ixi/cohort.csv").sort_values("age").itertuples()
    rows = [
        ("young", data / "ixi" / young.image, young.age),
        ("old", data / "ixi" / old.image, old.age),
        ("phantom", next(data.glob("odd/philips*.gz")), 50),
    ]
    pd.DataFrame(rows, columns=["subject", "image", "age"]).to_csv(tmp_path / "cohort.csv", index=False)
    assert lne("predict", "starter", tmp_path / "cohort.csv", tmp_path / "out")[0] == 1
    found = pd.read_csv(tmp_path / "out/predictions.csv", index_col="subject")
    # It was fitted to both, so this checks the way from a raw file to the head, not the model's accuracy.
    assert found.brain_age_low["young"] < young.age < found.brain_age_high["young"]
    assert found.brain_age_high["young"] < found.brain_age_low["old"] < old.age < found.brain_age_high["old"]
    assert found.reason["old"] == "the model was fitted to this scan; no pace: there is only one usable visit"
    assert found.loc["phantom"].dropna().index.tolist() == ["session", "status", "reason"]


def test_a_source_whose_only_scan_fails_still_has_its_row(lne, tmp_path):
    (tmp_path / "scan.nii").touch()
    assert lne("predict", "starter", tmp_path / "scan.nii", tmp_path / "out", "--age", 60)[0] == 1
    (row,) = pd.read_csv(tmp_path / "out/predictions.csv").itertuples()
    assert (row.status, row.reason, np.isnan(row.brain_age)) == ("failed", "the file is empty", True)


def test_volumes_unlike_any_brain_are_marked_and_a_page_draws_each_visit(lne, volumes, browser, tmp_path):
    table = pd.read_csv(volumes / "cohort.csv")[2:5]
    table.assign(subject=HOSTILE, image=[volumes / each for each in table.image]).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert lne("predict", "starter", tmp_path / "t.csv", tmp_path / "out")[0] == 0
    found = pd.read_csv(tmp_path / "out/predictions.csv")
    assert (found.out_of_distribution.all(), set(found.status)) == (True, {"flagged"})
    browser.get((tmp_path / "out/report.html").as_uri())
    browser.find_element("link text", HOSTILE).click()
    assert browser.find_element("tag name", "h1").text == HOSTILE
    assert len(browser.find_elements("css selector", "#field circle")) == 3
    assert len(browser.find_elements("css selector", "#field g path")) == 300
    assert f"Pace: {found.pace[0]:.1f} brain years" in browser.find_element("id", "pace").text
    assert "simulated" in browser.find_element("tag name", "body").text


def test_a_training_run_has_no_heads_to_predict_with(lne, model, volumes, tmp_path):
    status, _, errors = lne("predict", model, volumes, tmp_path)
    assert (status, "has no heads" in errors) == (2, True)


def test_training_from_the_starter_keeps_its_weights_and_what_it_saw_but_not_its_axis_or_path(
    model, volumes, tmp_path
):
    source = shutil.copytree(PACKAGED, tmp_path / "SECRET")
    train(volumes, tmp_path / "run", {"init": source, "epochs": 1, "batch_size": 2, "device": "cpu"})
    starter, ours = (read_encoder(each / WEIGHTS) for each in (PACKAGED, tmp_path / "run"))
    assert (starter.axis.is_fitted, ours.axis.is_fitted) == (True, False)
    torch.testing.assert_close(ours.network.mapper.state_dict(), starter.network.mapper.state_dict())
    assert 0 < (ours.network.mixing.weight - starter.network.mixing.weight).abs().max() < 0.005
    seen = [
        json.loads((each / "fingerprints.json").read_bytes())["training"]
        for each in (PACKAGED, tmp_path / "run")
    ]
    assert {*seen[0]} < {*seen[1]}
    assert Model.load(tmp_path / "run").licence == Model.load("starter").licence != Model.load(model).licence
    assert (Model.load(tmp_path / "run").is_simulated, Model.load(model).is_simulated) == (True, False)
    assert "simulated" in json.loads((tmp_path / "run/configs/metadata.json").read_bytes())["data_source"]
    assert not [path for path in (tmp_path / "run").rglob("*.*") if b"SECRET" in path.read_bytes()]


def test_an_export_gives_the_same_embedding_for_any_batch_and_holds_no_path(lne, preprocessed, tmp_path):
    path = tmp_path / "encoder.pt2"
    assert [lne("export", "starter", path)[0] for _ in range(2)] == [0, 2]
    assert str(PACKAGED.parent.parent).encode() not in path.read_bytes()
    images = torch.stack(
        [read_volume(preprocessed / each) for each in pd.read_csv(preprocessed / "cohort.csv").image]
    )
    for batch in (images[:1], images[1:]):
        with torch.no_grad():
            expected = read_encoder(PACKAGED / WEIGHTS).eval()(batch)
            z = torch.export.load(path).module()(batch)
        # z0 is in years, and far wider than the rest, which are held as closely as `lne embed` is.
        np.testing.assert_allclose(z[:, 0], expected[:, 0], atol=0.005)
        np.testing.assert_allclose(z[:, 1:], expected[:, 1:], atol=1e-4)
