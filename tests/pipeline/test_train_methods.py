"""The methods in the trainer."""

import pandas as pd
import pytest
import torch
from monai.data import Dataset
from monai.utils import set_determinism

from lne.models import Encoder, method_names
from lne.pipeline.bundle import build_parts
from lne.pipeline.dataset import LoadVolumed
from lne.pipeline.study.plan.settings import Settings
from lne.pipeline.train import PairBatches, PairDataset, RandMoveTogether, train
from lne.pipeline.train.handlers import run

SETTINGS = {"epochs": 1, "batch_size": 2, "device": "cpu"}


@pytest.fixture(scope="module")
def four(make_volumes, tmp_path_factory):
    return make_volumes(tmp_path_factory.mktemp("four"), (2, 2, 2, 2))


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr(run, "write_summary", lambda *_: None)


def weights(folder):
    return torch.load(folder / "models/model.pt")


@pytest.mark.parametrize("method", method_names()[1:])
def test_every_method_starts_from_the_same_encoder_and_all_but_scratch_train_it(
    method, four, tmp_path, no_page
):
    train(four, tmp_path, SETTINGS | {"method": method})
    set_determinism(0)
    name = "blocks.0.conv.weight"
    step = (weights(tmp_path)[name] - Encoder().state_dict()[name]).abs().max()
    # Adam's first step is as long as the learning rate.
    assert step == pytest.approx(0 if method == "scratch" else 5e-4, rel=0.01)
    assert pd.read_csv(tmp_path / "metrics.csv").notna().all(axis=None)


@pytest.mark.parametrize("method", ["vae", "moco"])
def test_a_method_with_noise_or_a_queue_resumes_exactly(method, four, tmp_path, no_page):
    for folder, epochs in (("whole", 2), ("cut", 1), ("cut", 2)):
        train(four, tmp_path / folder, SETTINGS | {"method": method, "epochs": epochs})
    torch.testing.assert_close(weights(tmp_path / "whole"), weights(tmp_path / "cut"), rtol=0, atol=0)


@pytest.mark.parametrize("together", [True, False])
def test_a_subjects_scans_move_together_or_apart(four, together):
    items = [{"subject": "a", "years": years, "image": four / "0-0.nii.gz"} for years in (0, 1)]
    pairs = PairDataset(Dataset(items, LoadVolumed("image")), RandMoveTogether(shift=4, rotation=2, flip=0.5))
    (first, second), _ = PairBatches(pairs, together=together)[[0]]
    assert torch.equal(first, second) == together


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--method", "swav"], "the methods are lne, lne-paper"),
        (["--method", "ae", "--set", "lambda_prog=2"], "ae does not use the setting lambda_prog"),
        (["--method", "lne-star", "--set", "subjects_per_cluster=[20,40,80]"], "does not use"),
        (["--method", "MoCo", "--set", "momentum=2"], "momentum must be"),
        (["--set", "val_column=site"], "no column 'site'"),
        (["--set", "val_column=session"], "must have 1, yes or true"),
    ],
)
def test_an_unknown_method_or_a_setting_that_it_ignores_is_refused(lne, four, tmp_path, options, cause):
    status, _, errors = lne("train", four, tmp_path / "run", *options)
    assert (status, cause in errors) == (2, True), errors
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("method", method_names())
def test_a_run_has_one_epoch_only_if_its_method_does_not_learn(method):
    for name in (method, f"{method}+"):
        (epochs,) = build_parts("train.json", {"method": name}, "train::trainer::max_epochs")
        assert epochs == (50 if Settings({}, None).method(method).learns else 1)
