"""The stage before a long run's first epoch: who takes part, and what the epochs then keep."""

import shutil

import pandas as pd
import pytest
import torch

from lne.models import Encoder
from lne.pipeline.bundle import build_parts
from lne.pipeline.dataset import fingerprint, read_volume
from lne.pipeline.errors import RefusalError
from lne.pipeline.model import CHECKPOINT, Model, read_tensors
from lne.pipeline.study.plan.settings import Settings
from lne.pipeline.train import anatomy, train

SHORT = {"epochs": 1, "batch_size": 4, "device": "cpu", "anatomy_steps": 2}


@pytest.fixture
def calls(monkeypatch):
    """Stand the starter's weights in for the learning, and list the scans that each call was given."""
    found = []

    def learn(_stage, images, _device):
        found.append(list(images))
        return Model.load("starter").encoder.network.state_dict()

    monkeypatch.setattr(anatomy.AnatomyStage, "_learn", learn)
    return found


def test_only_a_long_run_has_it_by_default_and_a_studys_pilots_inherit_that():
    assert [build_parts("train.json", each, "anatomy_steps")[0] for each in ({}, {"epochs": 19})] == [1200, 0]
    assert Settings({}, None).for_method("lne")["anatomy_steps"] == 1200
    with pytest.raises(RefusalError, match="anatomy_steps"):
        Settings({"anatomy_steps": 0.5}, None)


def test_a_single_scan_takes_part_unless_it_shows_someone_who_validates(volumes, tmp_path, calls):
    table = pd.read_csv(volumes / "cohort.csv").assign(image=lambda rows: [volumes / x for x in rows.image])
    table["check"] = table.subject.isin(["000SECRET", "002SECRET"]).astype(int)
    # A later visit of someone who validates, under another ID.
    twin = table[table.subject == "002SECRET"][1:].assign(subject="twin", check=0, years=0)
    twin["image"] = shutil.copy(twin.image.item(), tmp_path / "twin.nii.gz")
    pd.concat([table, twin]).to_csv(tmp_path / "t.csv", index=False)
    train(tmp_path / "t.csv", tmp_path / "run", SHORT | {"val_column": "check"})
    assert sorted(name[-10:] for name in calls[0]) == [f"{subject}-0.nii.gz" for subject in (1, 3, 4, 5)]
    seen = Model.load(tmp_path / "run").fingerprints["training"]
    assert fingerprint(read_volume(volumes / "5-0.nii.gz")) in seen


def test_the_epochs_stay_near_what_was_learned_also_when_resumed_and_runs_share_it(volumes, tmp_path, calls):
    shared = SHORT | {"anatomy_cache": str(tmp_path / "SECRET")}
    train(volumes, tmp_path / "resumed", shared)
    with pytest.raises(RefusalError, match="began with anatomy_steps=2"):
        train(volumes, tmp_path / "resumed", shared | {"epochs": 2, "anatomy_steps": 0})
    for name in ("resumed", "straight"):
        train(volumes, tmp_path / name, shared | {"epochs": 2})
    resumed, straight = (Model.load(tmp_path / name) for name in ("resumed", "straight"))
    assert (len(calls), resumed.anatomy_steps, resumed.fingerprints) == (1, 2, straight.fingerprints)
    torch.testing.assert_close(resumed.encoder.state_dict(), straight.encoder.state_dict())
    ours, learned = resumed.encoder.network, Model.load("starter").encoder.network
    torch.testing.assert_close(ours.mapper.state_dict(), learned.mapper.state_dict(), rtol=0, atol=0)
    assert 0 < (ours.mixing.weight - learned.mixing.weight).abs().max() < 0.01
    assert b"SECRET" not in (tmp_path / "resumed/configs/train.json").read_bytes()


def test_a_run_that_began_without_it_goes_on_without_it(volumes, tmp_path, calls):
    train(volumes, tmp_path, SHORT | {"anatomy_steps": 0})
    train(volumes, tmp_path, SHORT | {"epochs": 2})
    model = Model.load(tmp_path)
    assert (calls, model.manifest["epochs"], model.anatomy_steps, model.encoder.measures_tissue) == (
        [],
        2,
        0,
        False,
    )


def test_a_momentum_encoder_starts_from_what_was_learned_too(volumes, tmp_path, calls):
    train(volumes, tmp_path, SHORT | {"method": "moco+"})
    state, learned = read_tensors(tmp_path / CHECKPOINT)["network"], Model.load("starter").encoder.network
    copies = [value for name, value in state.items() if name.endswith("mapper.edges.weight")]
    torch.testing.assert_close(copies, [learned.mapper.edges.weight] * 2)


def test_the_papers_method_has_no_such_stage_and_the_default_really_learns(volumes, tmp_path):
    for method in ("lne-paper", "lne"):
        train(volumes, tmp_path / method, SHORT | {"method": method})
    paper, default = (Model.load(tmp_path / name) for name in ("lne-paper", "lne"))
    assert (paper.anatomy_steps, paper.encoder.measures_tissue, default.anatomy_steps) == (0, False, 2)
    assert default.encoder.network.mapper.output.weight.any()
    (plain := Encoder()).load_state_dict(torch.load(default.weights))
    image = read_volume(volumes / "0-0.nii.gz")[None]
    assert torch.equal(plain.eval()(image), default.encoder(image))
