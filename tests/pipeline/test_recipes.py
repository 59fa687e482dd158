"""The ants recipe, skipped steps, and the user's own masks and template."""

import json

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine, from_matvec

from lne.pipeline.dataset import VolumeSettings, read_header, read_volume, repeatable_settings
from lne.preprocessing import STEPS, CorrectBias, Denoised, Recipe, StripSkull, load_template, read_scan


def result(folder):
    """Return the first scan's volume and sidecar."""
    image = pd.read_csv(folder / "cohort.csv").image[0]
    return read_volume(folder / image).ravel(), json.loads(
        (folder / image.replace("nii.gz", "json")).read_text()
    )


@pytest.fixture(scope="module")
def head(raw):
    return raw / pd.read_csv(raw / "cohort.csv").image[0]


def coarse_template(path, shift):
    voxels, affine = load_template()
    affine = from_matvec(np.eye(3), shift) @ affine @ np.diag([3, 3, 3, 1])
    nibabel.Nifti1Image(voxels[::3, ::3, ::3], affine).to_filename(path)
    return path


def test_ants_puts_a_head_where_the_fast_recipe_does(lne, head, preprocessed, tmp_path):
    # ANTs' time goes with the template's voxels. This one lies far from MNI space, too.
    template = coarse_template(tmp_path / "template.nii", [90, 120, -70])
    status, _, messages = lne(
        "preprocess", head, tmp_path / "out", "--recipe", "ants", "--template", template
    )
    assert (status, "moved there rigidly" in messages) == (0, True)
    (volume, sidecar), (expected, _) = result(tmp_path / "out"), result(preprocessed)
    assert np.corrcoef(volume, expected)[0, 1] > 0.97
    assert sidecar["Steps"] == dict.fromkeys(STEPS, "ants")
    assert (tmp_path / "out" / sidecar["Template"]).is_file()
    assert repeatable_settings(sidecar["Recipe"]) is None


def test_volumes_follow_a_template_and_a_mask_of_the_users(lne, head, preprocessed, tmp_path):
    image = read_scan(head)
    mask = StripSkull().mask(image)
    mask[:, :, np.flatnonzero(mask.any(axis=(0, 1)))[-1]] = False
    flipped = image.affine.numpy() @ from_matvec(np.diag([-1, 1, 1]), [len(mask) - 1, 0, 0])
    nibabel.Nifti1Image(mask[::-1].astype(np.uint8), flipped).to_filename(tmp_path / "mask.nii")
    (tmp_path / "t.csv").write_text(f"subject,image,mask\na,{head},mask.nii\n")
    template = coarse_template(tmp_path / "template.nii", [0, 5, 0])
    assert lne("preprocess", tmp_path / "t.csv", tmp_path / "out", "--template", template)[0] == 0
    assert pd.read_csv(tmp_path / "out/qc.csv").brain_ml[0] == pytest.approx(mask.sum() * 27 / 1000)
    sidecars = [result(folder)[1] for folder in (tmp_path / "out", preprocessed)]
    assert sidecars[0]["Steps"]["strip"] == "the user's mask"
    ours, standard = (apply_affine(each["ScannerToTemplateRAS"], [0, -17, 6]) for each in sidecars)
    np.testing.assert_allclose(ours - standard, [0, 5, 0], atol=1.5)


def test_a_scan_that_has_had_every_step_is_only_resampled(lne, tmp_path):
    brain = coarse_template(tmp_path / "brain.nii", [0, 0, 0])
    assert (
        lne("preprocess", brain, tmp_path / "out", "--skip", "denoise,Bias", "--skip", "strip,register")[0]
        == 0
    )
    _, sidecar = result(tmp_path / "out")
    assert sidecar["Steps"] == dict.fromkeys(STEPS, "skipped")
    np.testing.assert_allclose(sidecar["ScannerToTemplateRAS"], np.eye(4), atol=1e-9)
    assert read_header(next((tmp_path / "out").rglob("*T1w.nii.gz"))).recipe.endswith(
        "skip=bias,denoise,register,strip"
    )
    visit = Recipe(skip=frozenset(STEPS)).prepare(read_scan(brain))
    assert visit.head.sum(dtype=float) == pytest.approx(read_scan(brain).numpy().sum(dtype=float), rel=1e-9)


def test_a_header_in_doubt_flags_its_scan(lne, tmp_path):
    image = nibabel.load(coarse_template(tmp_path / "brain.nii", [0, 0, 0]))
    image.set_qform(np.diag([-1, 1, 1, 1]) @ image.affine, 1, update_affine=False)
    image.to_filename(tmp_path / "doubt.nii")
    lne("preprocess", tmp_path / "doubt.nii", tmp_path / "out", "--skip", ",".join(STEPS))
    (row,) = pd.read_csv(tmp_path / "out/qc.csv").itertuples()
    assert (row.status, "qform" in row.reason) == ("flagged", True)


def test_wrong_choices_are_refused_with_the_cause(lne, head, tmp_path, rng):
    nibabel.Nifti1Image(rng.random((30, 30, 30)), np.diag([3, 3, 3, 1])).to_filename(tmp_path / "noise.nii")
    for *options, cause in (
        ("--skip", "n4", "choose from denoise"),
        ("--recipe", "fsl", "choose from fast"),
        ("--template", tmp_path / "none.nii", "does not exist"),
        ("--template", tmp_path / "noise.nii", "cannot be used"),
    ):
        status, _, messages = lne("preprocess", head, tmp_path / "out", *options)
        assert (status, cause in messages) == (2, True)


def test_the_longest_name_fits_a_header_and_a_models_recipe_is_found_again():
    assert len(VolumeSettings(Recipe("fast", frozenset(STEPS)), "subject", "0123abcd").name) < 80
    settings = VolumeSettings(Recipe("ants"), "scan")
    assert repeatable_settings(settings.name) == settings


@pytest.mark.parametrize(
    ("build", "settings", "cause"),
    [
        (Recipe, {"tools": "typo"}, "'typo'; choose from fast, ants"),
        (Recipe, {"modality": "t2w"}, "'t2w'; choose from t1w"),
        (Recipe, {"skip": frozenset(["n4"])}, "'n4'; choose from denoise"),
        (CorrectBias, {"levels": 2.5}, "whole"),
        (Denoised, {"keys": "image", "strength": float("nan")}, "positive"),
    ],
)
def test_an_unknown_setting_is_refused_where_it_is_built(build, settings, cause):
    with pytest.raises(ValueError, match=cause):
        build(**settings)
