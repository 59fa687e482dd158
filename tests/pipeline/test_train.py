import errno
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import torch
from monai.data import Dataset
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lne.models import Encoder
from lne.pipeline.bundle import runner
from lne.pipeline.cohort import Cohort
from lne.pipeline.errors import RefusalError
from lne.pipeline.runtime import memory
from lne.pipeline.train import PairedScans, hold_out, scans_that_fit, train

SETTINGS = {"epochs": 3, "batch_size": 2, "device": "cpu"}
OPTIONS = ["--epochs", "3", "--batch-size", "2", "--set", "device=cpu"]
TERMS = ["loss", "reconstruction", "proto_nce", "progression", "anchor"]


def same_weights(*folders):
    first, second = (torch.load(folder / "models/model.pt") for folder in folders)
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.fixture
def run(model, tmp_path):
    return shutil.copytree(model, tmp_path / "run")


def test_each_term_is_logged_and_training_lowers_the_reconstruction_error(model):
    metrics = pd.read_csv(model / "metrics.csv")
    assert metrics.epoch.tolist() == [1, 2, 3]
    for prefix in ("", "val_"):
        total, *terms = (metrics[prefix + name] for name in TERMS)
        assert total.tolist() == pytest.approx(sum(terms).tolist(), abs=1e-5)
    assert metrics.reconstruction[2] < 0.8 * metrics.reconstruction[0]
    events = EventAccumulator(str(model / "tensorboard")).Reload().Scalars("proto_nce")
    assert [event.value for event in events] == pytest.approx(metrics.proto_nce.tolist(), abs=1e-5)


def test_the_run_has_flat_weights_and_a_page_but_no_ids_or_paths(model, volumes):
    Encoder().load_state_dict(torch.load(model / "models/model.pt"))
    assert (model / "report.html").read_text(encoding="utf-8").count("data:image/png") == 3
    for path in filter(Path.is_file, model.rglob("*")):
        assert b"SECRET" not in path.read_bytes()
        assert str(volumes.parent).encode() not in path.read_bytes()
    seen = json.loads((model / "fingerprints.json").read_bytes())
    assert len({*seen["training"], *seen["validation"]}) == len(seen["training"] + seen["validation"]) == 11


def test_a_killed_run_ends_with_the_weights_of_an_uninterrupted_one(model, volumes, tmp_path):
    command = [sys.executable, "-c", "from lne.pipeline.cli import main; main()", "train", volumes, tmp_path]
    # So many epochs that the kill always comes first; the third is then the last.
    with subprocess.Popen([*command, *OPTIONS, "--epochs", "19"]) as process:
        while process.poll() is None and not (tmp_path / "checkpoints/last.pt").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    train(volumes, tmp_path, SETTINGS)
    assert same_weights(model, tmp_path)
    ours, theirs = (pd.read_csv(folder / "metrics.csv")[TERMS] for folder in (tmp_path, model))
    pd.testing.assert_frame_equal(ours, theirs)


def test_more_epochs_and_reading_from_disk_change_nothing(model, volumes, tmp_path):
    train(volumes, tmp_path, SETTINGS | {"epochs": 1})
    assert not same_weights(model, tmp_path)
    train(shutil.copytree(volumes, tmp_path / ".moved"), tmp_path, SETTINGS | {"cache_gb": 0})
    assert same_weights(model, tmp_path)


def test_the_source_is_read_once_and_the_config_is_not_searched_for(run, volumes, monkeypatch):
    sources, read = [], Cohort.of
    monkeypatch.setattr(Cohort, "of", lambda source: sources.append(source) or read(source))
    monkeypatch.setattr(runner, "traceback", None)
    train(volumes, run, SETTINGS)
    assert [source for source in sources if not isinstance(source, Cohort)] == [volumes]


def test_a_full_disk_leaves_the_last_checkpoint_whole(lne, run, volumes, monkeypatch):
    before, write = (run / "checkpoints/last.pt").read_bytes(), Path.write_bytes

    def write_half(path, content):
        write(path, content[:1000])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    status, _, errors = lne("train", volumes, run, *OPTIONS, "--epochs", 4)
    assert status == 2
    assert "No space left" in errors
    assert [path.read_bytes() for path in (run / "checkpoints").iterdir()] == [before]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--seed", 1], "seed was 0 and is now 1"),
        (["--set", "train::augmentation::flip=0"], "flip was @flip_probability and is now 0"),
        (["--epochs", 2], "has had 3 epochs"),
        (["--set", "learning_rat=0.1"], "Did you mean 'learning_rate'"),
        (["--set", "train::max_epochs=1"], "no setting 'train::max_epochs'"),
        (["--set", "trian::trainer::max_epochs=1"], "no setting 'trian::trainer::max_epochs'"),
        (["--set", "train::trainer::max_epoch=1"], "unexpected keyword argument 'max_epoch'"),
        (["--set", "unit_length=no"], "must be True or False"),
        (["--set", "val_fraction=10"], "val_fraction must be"),
        (["--set", "val_interval=0"], "every"),
        (["--set", "device=gpu"], "device 'gpu' cannot be used"),
        (["--set", "device=cuda:99"], "device 'cuda:99' cannot be used"),
        (["--epoch", 3], "No such option"),
    ],
)
def test_other_or_mistyped_settings_are_refused_by_name(lne, model, run, volumes, options, cause):
    status, _, errors = lne("train", volumes, run, *OPTIONS, *options)
    assert status == 2
    assert cause in errors
    assert (run / "lne.json").read_bytes() == (model / "lne.json").read_bytes()


def test_other_scans_or_intervals_are_refused(run, volumes, make_volumes, tmp_path):
    with pytest.raises(RefusalError, match="digest of the volumes"):
        train(make_volumes(tmp_path / "other", seed=1), run, SETTINGS)
    table = shutil.copytree(volumes, tmp_path / "slower") / "cohort.csv"
    pd.read_csv(table).drop(columns="age").eval("years = 2 * years").to_csv(table, index=False)
    with pytest.raises(RefusalError, match="their intervals"):
        train(table, run, SETTINGS)


def test_a_folder_of_other_files_is_left_alone(volumes, tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(RefusalError, match="already holds other files"):
        train(volumes, tmp_path, SETTINGS)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_divergence_stops_the_run_before_anything_is_saved(volumes, tmp_path):
    with pytest.raises(RefusalError, match=r"diverged.*not finite"):
        train(volumes, tmp_path, SETTINGS | {"learning_rate": 1e30})
    assert not list(tmp_path.rglob("*.pt"))


def test_a_collapse_stops_the_run(volumes, tmp_path):
    blind = Encoder()
    blind.blocks[-1].norm.weight.data.zero_()
    with pytest.raises(RefusalError, match="collapsed"):
        train(volumes, tmp_path, SETTINGS | {"network_def": blind})


@pytest.mark.parametrize(
    ("visits", "cause"), [((1, 1, 1), "needs pairs"), ((2, 2, 2, 1), "This cohort has 3")]
)
def test_too_small_a_cohort_is_refused(make_volumes, tmp_path, visits, cause):
    with pytest.raises(RefusalError, match=cause):
        train(make_volumes(tmp_path / "data", visits), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_raw_scans_are_refused(raw, tmp_path):
    with pytest.raises(RefusalError, match="Run `lne preprocess`"):
        train(raw, tmp_path)


@pytest.mark.parametrize("seed", range(20))
def test_a_tenth_of_subjects_validate_and_one_person_under_two_ids_stays_on_one_side(seed):
    rows = [{"subject": str(i // 2), "image": torch.tensor([i])} for i in range(100)]
    assert len(hold_out(Dataset(rows), 0.1, seed).validation) == 5
    rows += [{"subject": f"again{i}", "image": torch.tensor([2 * i])} for i in range(50)]
    training, validation, _ = hold_out(Dataset(rows), 0.1, seed)
    assert (len(training), len(validation), len(training | validation)) == (90, 10, 100)
    assert all((str(i) in validation) == (f"again{i}" in validation) for i in range(50))


def test_the_cache_keeps_within_a_schedulers_memory_limit(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "membership").write_text("0::/job/step\n")
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "job/memory.max").write_text(f"{2 * 2**30}\n")
    (tmp_path / "job/memory.stat").write_text(f"anon {2**29}\nfile {2**30}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    assert memory.available_bytes() == 1.5 * 2**30
    assert 100 < scans_that_fit(24_000, 2, "cpu", None) < 512
    with pytest.raises(RefusalError, match="Lower the batch size"):
        scans_that_fit(24_000, 64, "cpu", None)


def test_short_pairs_and_changes_of_scanner_are_left_out_and_counted(lne, make_volumes, tmp_path):
    data = make_volumes(tmp_path / "data", (2,) * 6)
    cohort = pd.read_csv(data / "cohort.csv").drop(columns="age").assign(scanner=["A"] * 11 + ["B"])
    cohort.loc[1, "years"] = 0.02
    cohort.to_csv(data / "cohort.csv", index=False)
    status, _, errors = lne("train", data, tmp_path / "run", *OPTIONS, "--epochs", 1)
    assert status == 0
    assert "1 pairs under 90 days apart, and 1 across a change" in errors
    assert "Training on 2 pairs of 2 subjects and validating on 2 of 2" in errors
    assert len(PairedScans(data, min_interval_days=5, across_scanners=True).items) == 12


@pytest.mark.parametrize("seed", range(8))
def test_subjects_that_share_a_raw_scan_stay_on_one_side(seed):
    rows = [{"subject": s, "image": torch.rand(1, 2, 2, 2), "image_digest": ""} for s in "aabbccddee"]
    rows[0]["image_digest"] = rows[3]["image_digest"] = "one file"
    split = hold_out(Dataset(rows), 0.5, seed)
    assert ("a" in split.training) == ("b" in split.training)
