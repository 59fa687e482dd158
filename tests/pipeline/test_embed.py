import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from plain import plain_encoder

from lne.pipeline.embed import embed
from lne.pipeline.errors import RefusalError
from lne.pipeline.store import file_digest
from lne.pipeline.train import train


def table(path):
    return pd.read_csv(path, dtype={"subject": str, "session": str})


@pytest.mark.parametrize("histogram_start", [False, True])
def test_z_is_the_plain_encoders_and_speed_is_the_length_of_its_change(
    histogram_start, model, volumes, tmp_path
):
    if not histogram_start:
        model = tmp_path / "model"
        train(volumes, model, {"epochs": 1, "batch_size": 2, "device": "cpu", "histogram_start": False})
    out = tmp_path / "$odd #name @here"
    qc = embed(model, volumes, out)
    cohort, embeddings = table(volumes / "cohort.csv"), table(out / "embeddings.csv")
    assert list(embeddings) == ["subject", "session", *(f"z{i}" for i in range(1024))]
    pd.testing.assert_frame_equal(embeddings.iloc[:, :2], cohort.iloc[:, :2])
    encoder = plain_encoder().eval()
    weights = [each for name, each in torch.load(model / "models/model.pt").items() if "blocks" in name]
    encoder.load_state_dict(dict(zip(encoder.state_dict(), weights, strict=True)))
    images = np.array([nibabel.load(volumes / name).get_fdata(dtype=np.float32) for name in cohort.image])
    with torch.no_grad():
        z = encoder(torch.from_numpy(images)[:, None]).numpy()
        exact = encoder.double()(torch.from_numpy(images[:1])[:, None].double()).numpy()
    # These balls leave some of the histogram's bins empty, whose batch norms magnify float32's rounding.
    rounding = np.abs(z[:1] - exact).max()
    assert rounding < 1e-3
    np.testing.assert_allclose(embeddings.iloc[:, 2:], z, atol=1e-4 + 3 * rounding * histogram_start)

    pairs = table(out / "trajectories.csv")
    assert len(pairs) == 7
    assert pairs.iloc[2].tolist()[:4] == ["001SECRET", "v0", "v2", 3.0]
    assert pairs.speed[2] == pytest.approx(np.linalg.norm(z[4] - z[2]) / 3, rel=1e-3)
    uses = qc.groupby("subject").used_for.agg(lambda each: "+".join(set(each)))
    assert sorted(uses) == ["", "training", "training", "training", "validation", "validation"]


def test_a_training_scan_is_known_by_its_raw_file_when_its_volume_differs(
    having_seen, preprocessed, tmp_path
):
    scans = table(preprocessed / "cohort.csv")
    copy = having_seen(training=[scans.image_digest[0]], validation=[scans.file_digest[3]])
    embed(copy, preprocessed, tmp_path / "out")
    assert table(tmp_path / "out/qc.csv").used_for.fillna("").tolist() == ["training", "", "", "validation"]


def test_raw_scans_embed_exactly_as_their_preprocessed_volumes(lne, model, raw, preprocessed, tmp_path):
    rows = table(raw / "cohort.csv")[:3]
    rows["image"] = [raw / rows.image[0], raw / rows.image[1], "missing.nii"]
    rows.to_csv(tmp_path / "some.csv", index=False)
    status, _, errors = lne("embed", model, tmp_path / "some.csv", tmp_path / "raw", "--workers", 1)
    assert status == 1
    assert "the file does not exist" in errors
    assert table(tmp_path / "raw/qc.csv").status.tolist() == ["ok", "ok", "failed"]
    embed(model, preprocessed, tmp_path / "ready")
    from_raw, ready = (table(tmp_path / name / "embeddings.csv") for name in ("raw", "ready"))
    pd.testing.assert_frame_equal(from_raw, ready[:2], atol=1e-5)


def test_another_recipe_is_refused(model, make_volumes, tmp_path):
    with pytest.raises(RefusalError, match=r"recipe 'lne t1w .* subject', and these have 'lne t1w .* scan'"):
        embed(model, make_volumes(tmp_path / "data", [1], alignment="scan"), tmp_path / "out")


def test_another_sources_results_are_not_overwritten(model, volumes, tmp_path):
    embed(model, volumes / "0-0.nii.gz", tmp_path)
    before = file_digest(tmp_path / "embeddings.csv")
    with pytest.raises(RefusalError, match="holds a different run"):
        embed(model, volumes, tmp_path)
    assert file_digest(tmp_path / "embeddings.csv") == before


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("models/model.pt", None, "training did not end"),
        ("models/model.pt", b"not a model", "damaged"),
        ("lne.json", None, "Name a folder that `lne train` wrote"),
        ("lne.json", b'{"kind": "a training run", "format": 99}', "Upgrade lne"),
    ],
)
def test_a_broken_model_is_refused(model, volumes, tmp_path, name, content, cause):
    broken = shutil.copytree(model, tmp_path / "model")
    (broken / name).unlink() if content is None else (broken / name).write_bytes(content)
    with pytest.raises(RefusalError, match=cause):
        embed(broken, volumes, tmp_path / "out")


def test_repeats_have_no_speed_and_doubtful_speeds_are_withheld(lne, model, volumes, tmp_path):
    rows = [
        "a,bl,0-0,0,A",
        "a,bl,0-1,0,A",
        "a,w1,1-0,7,A",
        "b,bl,1-1,0,A",
        "b,y1,1-2,365,B",
        "b,y2,2-0,730,B",
    ]
    lines = [
        ",".join([*cells[:2], f"{cells[2]}.nii.gz", *cells[3:]]) for cells in (r.split(",") for r in rows)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["who,session,image,days,scanner", *lines]))
    options = ["--column", "subject=who", "--images", volumes]
    assert lne("embed", model, tmp_path / "t.csv", tmp_path / "out", *options)[0] == 0
    assert len(table(tmp_path / "out/embeddings.csv")) == 6
    pairs = table(tmp_path / "out/trajectories.csv")
    assert pairs.session_to.tolist() == ["w1", "y1", "y2", "y2"]
    assert pairs.speed.isna().tolist() == [True, True, True, False]
    cautions = table(tmp_path / "out/cautions.csv")
    assert cautions.caution.tolist() == ["short interval", "scanner change", "scanner change"]
