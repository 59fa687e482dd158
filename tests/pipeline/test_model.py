"""A model's folder: damage is noticed, and nothing finished goes before its replacement exists."""

import json
import shutil

import pytest
import torch
from monai.networks import copy_model_state

from lne.bundles import PACKAGED
from lne.models import Encoder
from lne.pipeline.errors import RefusalError
from lne.pipeline.model import Model
from lne.pipeline.store import file_digest, write_files
from lne.pipeline.train.handlers import run


def digests(folder):
    return {path: file_digest(path) for path in folder.rglob("[!.]*.*")}


def test_heads_with_another_number_in_a_sound_archive_are_refused(lne, volumes, tmp_path):
    copy = shutil.copytree(PACKAGED, tmp_path / "model")
    heads = torch.load(copy / "models/heads.pt")
    heads["numbers"]["age"]["linear"]["bias"] -= 100
    torch.save(heads, copy / "models/heads.pt")
    status, _, errors = lne("predict", copy, volumes, tmp_path / "out")
    assert (status, "heads.pt is damaged" in errors, (tmp_path / "out").exists()) == (2, True, False)


@pytest.mark.parametrize("name", ["models/model.pt", "models/heads.pt", "fingerprints.json"])
def test_a_file_of_another_model_is_refused(model, tmp_path, name):
    copy = shutil.copytree(model, tmp_path / "model")
    shutil.copy(PACKAGED / name, copy / name)
    with pytest.raises(RefusalError, match=f"{name} is damaged"):
        Model.load(copy)


@pytest.mark.parametrize("version", [1, 2])
def test_no_edit_of_the_manifest_gives_a_traceback_and_with_digests_none_passes(tmp_path, version):
    copy = shutil.copytree(PACKAGED, tmp_path / "model")
    whole = json.loads((copy / "lne.json").read_bytes())
    if version == 1:
        whole = {name: whole[name] for name in ("kind", "settings")} | {"format": 1}
    edits = [[], "text", None, *({k: v for k, v in whole.items() if k != name} for name in whole)]
    for wrong in (None, "2", [], {}):
        edits += [whole | {name: wrong} for name in whole]
        edits.append(whole | {"settings": whole["settings"] | {"recipe": wrong and 2}})
    if version == 2:
        edits.append(whole | {"settings": whole["settings"] | {"across_scanners": True}})
    for edit in edits:
        (copy / "lne.json").write_text(json.dumps(edit))
        with pytest.raises(RefusalError):
            Model.load(copy)
    (copy / "lne.json").write_text(json.dumps(whole, indent=4, sort_keys=True))
    assert Model.load(copy).heads.age


def test_no_file_is_replaced_until_all_are_written(tmp_path):
    write_files(tmp_path, {"a": b"old", "z": b"old"})
    with pytest.raises(FileExistsError):
        write_files(tmp_path, {"a": b"new", "z/impossible": b"new", "z": b"new"})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"old", "z": b"old"}


def test_results_stay_when_their_volumes_are_out_of_reach(lne, volumes, tmp_path):
    data = shutil.copytree(volumes, tmp_path / "data")
    for command in ("embed", "predict"):
        assert lne(command, "starter", data, tmp_path / command)[0] == 0
    before = digests(tmp_path / "embed") | digests(tmp_path / "predict")
    before = {path: digest for path, digest in before.items() if path.name != "lne.log"}
    for gone in (["0-0.nii.gz"], [path.name for path in data.glob("*.nii.gz")]):
        for name in gone:
            (data / name).unlink(missing_ok=True)
        for command in ("embed", "predict"):
            assert lne(command, "starter", data, tmp_path / command)[0] == 2
        assert {path: file_digest(path) for path in before} == before


def test_a_studys_model_keeps_its_heads_until_further_training_has_ended(lne, released, monkeypatch):
    model, options = released / "study-model", ["--batch-size", 8]
    # The study's table of who validates is not stored with its model, so any split may go on here.
    monkeypatch.setattr("lne.pipeline.store.folder.require_same", lambda *_: None)
    heads = file_digest(model / "models/heads.pt")
    assert lne("train", released / "data", model, "--epochs", 1, *options)[0] == 0
    assert Model.load(model).heads is not None

    def fail(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(run, "with_axis", fail)
        assert lne("train", released / "data", model, "--epochs", 2, *options)[0] == 2
    assert Model.load(model).heads is not None
    monkeypatch.setattr(run, "with_axis", lambda encoder, *_: encoder)
    monkeypatch.setattr(run, "write_summary", lambda *_: None)
    assert lne("train", released / "data", model, "--epochs", 2, *options)[0] == 0
    assert (Model.load(model).heads, file_digest(model / "checkpoints/earlier-heads.pt")) == (None, heads)


def test_monais_copying_of_the_weights_that_fit_gives_all_of_them_or_is_refused():
    copy_model_state(ours := Encoder(), paper := Encoder())
    torch.testing.assert_close(ours.state_dict(), paper.state_dict())
    with pytest.raises(ValueError, match="only their ageing axis fits"):
        copy_model_state(Encoder(), Model.load("starter").encoder)
