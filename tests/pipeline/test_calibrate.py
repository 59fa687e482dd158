"""`lne calibrate`, on a model whose error at the site is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lne.pipeline.dataset import VolumeSet
from lne.pipeline.model import Linear, Model, appearances
from lne.pipeline.predict import predict


@pytest.fixture(scope="module")
def site(make_volumes, tmp_path_factory):
    """Eleven people, the first with three visits, and the starter with a head that says 30 to everyone."""
    data = make_volumes(tmp_path_factory.mktemp("site"), (3, *[1] * 10), seed=3)
    table = pd.read_csv(data / "cohort.csv").assign(image=lambda rows: [data / each for each in rows.image])
    table["age"] = np.r_[50, 51.5, 53, 40:50]
    starter, folder = Model.load("starter"), tmp_path_factory.mktemp("constant")
    age = replace(starter.heads.age, linear=Linear(0 * starter.heads.age.linear.weight, 30.0))
    spread = replace(starter.heads.spread, limit=float("inf"))
    replace(starter, heads=replace(starter.heads, numbers={"age": age}, spread=spread)).save(folder)
    return folder, table


def calibrated(lne, model, table, folder):
    table.to_csv(folder / "t.csv", index=False)
    return lne("calibrate", model, folder / "t.csv", folder / "out")


def test_the_shift_and_its_error_are_those_of_each_person_left_out_in_turn(lne, site, tmp_path):
    model, table = site
    status, _, errors = calibrated(lne, model, table, tmp_path)
    people = table.groupby("subject").age.mean()
    left_out = [abs(people.drop(name).mean() - rows.age).mean() for name, rows in table.groupby("subject")]
    assert (
        status,
        f"error is {np.mean(left_out):.1f} years, against {people.mean() - 30:.1f}" in errors,
    ) == (0, True)
    found = predict(tmp_path / "out", tmp_path / "t.csv", tmp_path / "predictions")
    np.testing.assert_allclose(found.brain_age, people.mean(), atol=1e-3)
    assert found.groupby("subject").age_gap.mean().mean() == pytest.approx(0, abs=1e-3)
    assert found.reason.str.contains("fitted to this scan").all()

    before, after = Model.load(model), Model.load(tmp_path / "out")
    assert (after.digest, after.licence, after.year) == (before.digest, before.licence, before.year)
    assert after.heads.age.span == [30, 63]
    looks = appearances(VolumeSet.of(tmp_path / "t.csv"))
    distances = [each.heads.age.scanners.distance(looks).mean() for each in (after, before)]
    assert distances[0] < distances[1] / 2
    assert not [path for path in (tmp_path / "out").rglob("*.*") if b"SECRET" in path.read_bytes()]
    assert calibrated(lne, model, table, tmp_path)[0] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[:11], "only 9 have an age"),
        (lambda table: table.drop(columns="age"), "only 0 have an age"),
        (lambda table: table.assign(age=table.age.mask(table.age < 42, 9)), "only 9 are new to the model"),
    ],
)
def test_too_few_people_are_refused(lne, site, tmp_path, change, message):
    status, _, errors = calibrated(lne, site[0], change(site[1]), tmp_path)
    assert (status, message in errors, (tmp_path / "out/models").exists()) == (2, True, False)


def test_a_model_without_an_age_head_and_the_models_own_folder_are_refused(
    lne, site, model, volumes, tmp_path
):
    assert "has no heads" in lne("calibrate", model, volumes, tmp_path)[2]
    assert "the model itself" in lne("calibrate", site[0], volumes, site[0])[2]
