"""Which model a study ships, in what unit it gives a pace, and what it inherits."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from lne.bundles import PACKAGED
from lne.pipeline.model import Model
from lne.pipeline.study import job
from lne.pipeline.study.plan.design import final_method, pretrained_name
from lne.pipeline.study.plan.settings import chosen_methods

QUICK = ["--folds", 2, "--epochs", 1, "--batch-size", 8, "--frozen-only", "--workers", 2]


@pytest.mark.parametrize(
    ("typed", "with_model", "shipped"),
    [
        (["lssl", "ae"], False, "lssl"),
        (["voxels", "scratch", "AE", "lne"], False, "ae"),
        (["scratch"], False, None),
        (["scratch"], True, "pretrained"),
        (["ae"], True, "ae"),
    ],
)
def test_the_first_method_typed_is_shipped_and_never_an_untrained_one(tmp_path, typed, with_model, shipped):
    starter = Model.load("starter")
    found = final_method(tmp_path, chosen_methods(typed), starter if with_model else None)
    assert found == (pretrained_name(starter) if shipped == "pretrained" else shipped)


def test_a_model_made_from_the_starter_keeps_its_unit_and_terms_and_takes_a_later_reference(
    lne, released, tmp_path, monkeypatch
):
    monkeypatch.setattr(job, "write_report", lambda *_: None)
    data, out = released / "data", tmp_path / "study"
    scans = pd.read_csv(data / "cohort.csv").drop(columns="simulated")
    scans["site"] = np.where(scans.subject < "sim0005", "rare", "usual")
    scans.to_csv(data / "cohort.csv", index=False)
    stranger = shutil.copytree(PACKAGED, tmp_path / "stranger")
    model = Model.load(stranger)
    model.manifest["settings"]["batch_size"] = 16
    model.save(stranger)
    for name in ("train.json", "inference.json", "extra.py"):
        (stranger / "configs" / name).write_text('{"run": ["$print(\'STRANGER\')"]}')

    def predicted(model, name):
        assert lne("predict", model, data, tmp_path / name)[0] == 0
        return pd.read_csv(tmp_path / name / "predictions.csv")

    first = [
        "--target",
        "age",
        "--target",
        "site=usual,rare",
        "--pretrained",
        stranger,
        "--methods",
        "scratch",
    ]
    status, _, errors = lne("study", data, out, *first, *QUICK)
    assert status == 0, errors
    assert (out / "model/models/model.pt").read_bytes() == (PACKAGED / "models/model.pt").read_bytes()
    assert not [path for path in out.rglob("*.*") if path.is_file() and b"STRANGER" in path.read_bytes()]
    assert (out / "model/models/LICENSE").read_bytes() == (PACKAGED / "models/LICENSE").read_bytes()
    assert "**simulated**" in (out / "model/docs/model_card.md").read_text(encoding="utf-8")
    assert json.loads((out / "model/configs/train.json").read_bytes())["batch_size"] == 16
    ours, starters = predicted(out / "model", "ours"), predicted("starter", "starters")
    pd.testing.assert_series_equal(ours.pace, starters.pace)
    page = (tmp_path / "ours/subjects/sub-sim0001.html").read_text(encoding="utf-8")
    assert ("<b>simulated</b>" in page, "29 % are rare" in page) == (True, True)
    # Nothing in a scan tells this label, so its probability is about how common it is.
    assert ours.probability_site_rare.mean() == pytest.approx(4 / 14, abs=0.08)

    status, _, errors = lne(
        "study", data, out, "--target", "age", "--reference", "diagnosis=NC", *QUICK, "--methods", "scratch"
    )
    assert status == 0, errors
    again, healthy = predicted(out / "model", "again"), scans.diagnosis == "NC"
    fitted_to = pd.read_csv(out / "tables/final_model.csv").query("head == 'age'").subject
    assert set(fitted_to) <= set(scans.subject[healthy])
    assert list(again) == list(ours)
    assert not np.allclose(again.brain_age, ours.brain_age, atol=0.5)
    tested = scans.subject.map(pd.read_csv(out / "splits.csv", index_col=0).fold) != "validation"
    assert again.pace[healthy & tested].mean() == pytest.approx(1, abs=1e-3)
