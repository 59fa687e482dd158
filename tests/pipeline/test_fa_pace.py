"""FA's scale, its simulated sessions, and its pace."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from monai.data import Dataset
from scipy import ndimage

from lne.models import Encoder, encode
from lne.pipeline.dataset import VolumeSet, VolumeSettings, read_volume, repeatable_settings, write_on_grid
from lne.pipeline.errors import RefusalError
from lne.pipeline.model.noise import position_noise
from lne.pipeline.simulate import adolescents
from lne.pipeline.simulate.population import Person
from lne.pipeline.store import shareable_logger
from lne.pipeline.train.axis import with_axis
from lne.pipeline.train.pairs import PairDataset
from lne.pipeline.train.rescan import RandFaRescan
from lne.preprocessing import Recipe, as_scan, fa_template, finish_alone

RECIPE, Z_SCORED = VolumeSettings(Recipe(modality="fa")).name, "lne fa v2 fast subject"
RADIUS = np.linalg.norm(np.indices((64,) * 3) - 31.5, axis=0)
YEARLY = 0.02


def ball(seed, rise=0.0, floor=0.04):
    """The volume of a ball of white matter, whose log FA has a `rise`, in a shell of grey."""
    texture = 1 + 2 * ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=RADIUS.shape), 2)
    fa = texture * np.where(RADIUS < 19, 0.45 * np.exp(rise), 0.12)
    return (8 * np.hypot(fa, floor) * (RADIUS < 26) - 0.5).astype(np.float32)


def listed(folder, volumes):
    """Write one subject's yearly visits, each given with its recipe, and return their table."""
    for number, (voxels, recipe) in enumerate(volumes):
        write_on_grid(voxels, folder / f"{number}.nii.gz", recipe, "together")
    rows = [f"a,{number}.nii.gz,{number}\n" for number in range(len(volumes))]
    (folder / "cohort.csv").write_text("".join(["subject,image,years\n", *rows]))
    return folder / "cohort.csv"


@pytest.mark.parametrize("gain", [1, 0.9])
def test_a_volume_holds_as_much_fa_as_its_map(gain):
    voxels, affine = fa_template()
    fa, recipe = gain * voxels[::2, ::2, ::2], Recipe(skip=frozenset(["register"]), modality="fa")
    volume = finish_alone(recipe.prepare(as_scan(fa, affine * [2, 2, 2, 1])), modality=recipe.modality)
    assert 3**3 * (volume.image.numpy() + 0.5).sum() / 8 == pytest.approx(2**3 * fa.sum(), rel=0.01)


def test_z_scored_fa_still_opens_and_is_never_taken_for_new(tmp_path):
    new = ball(0)
    old = (new - new.mean()) / new.std()
    assert VolumeSet.of(listed(tmp_path, [(old, Z_SCORED)] * 2)).read([0]).std() == pytest.approx(1, abs=1e-4)
    assert repeatable_settings(Z_SCORED) is None
    with pytest.raises(RefusalError, match="made in different ways"):
        VolumeSet.of(listed(tmp_path, [(old, Z_SCORED), (new, RECIPE)]))
    for voxels, recipe in ((old, RECIPE), (np.where(RADIUS < 2, np.nan, new), RECIPE), (new / 2, Z_SCORED)):
        write_on_grid(voxels, tmp_path / "wrong.nii.gz", recipe)
        with pytest.raises(RefusalError, match=r"is not (on FA's scale|z-scored)"):
            read_volume(tmp_path / "wrong.nii.gz")


@pytest.mark.parametrize(("recipe", "warns"), [(Z_SCORED, 1), (RECIPE, 0), (VolumeSettings().name, 0)])
def test_training_on_z_scored_fa_warns_of_its_pace(monkeypatch, recipe, warns):
    monkeypatch.setattr(shareable_logger, "warning", Mock())
    with_axis(Encoder(), Mock(subjects=[]), 0, recipe)
    assert shareable_logger.warning.call_count == warns


def test_rescans_keep_fas_scale_and_move_grey_matter_more_than_white():
    fa = (RandFaRescan().set_random_state(0)(torch.from_numpy(ball(0)).repeat(12, 1, 1, 1)).numpy() + 0.5) / 8
    white, grey = (fa[:, part].mean(1) for part in (RADIUS < 17, abs(RADIUS - 22.5) < 1.5))
    assert (white.mean(), grey.mean()) == pytest.approx((0.45, 0.126), rel=0.03)
    assert np.log(grey).std() > 1.5 * np.log(white).std()
    assert not fa[:, RADIUS > 28].any()


@pytest.fixture(scope="module")
def encoder():
    """Its axis is of eight subjects who mature alike, and whose scans all have the same noise."""
    scans = [
        {"subject": str(seed), "years": years, "image": torch.from_numpy(ball(seed, YEARLY * years))[None]}
        for seed in range(8)
        for years in (0, 2)
    ]
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return with_axis(Encoder(), PairDataset(Dataset(scans)), 0, RECIPE)


def test_the_axis_counts_a_new_subjects_years_and_not_a_noisier_scan(encoder):
    # The last has 9 % more FA in grey matter, and under 1 % more in white.
    images = torch.from_numpy(np.array([ball(9), ball(9, YEARLY), ball(9, 3 * YEARLY), ball(9, floor=0.068)]))
    position = encode(encoder, images[:, None].__getitem__, range(4))[:, 0]
    np.testing.assert_allclose(position[1:3] - position[0], [1, 3], rtol=0.1)
    assert abs(position[3] - position[0]) < 0.4


def test_a_scans_error_is_the_time_in_which_fa_rises_by_the_published_error(encoder, tmp_path):
    volumes = VolumeSet.of(listed(tmp_path, [(ball(9), RECIPE), (ball(9, YEARLY), RECIPE)]))
    np.testing.assert_allclose(position_noise(encoder, volumes), 0.008 / YEARLY, rtol=0.15)


def test_simulated_sessions_repeat_about_as_well_as_published_ones(rng):
    visits = adolescents.visits(Person("a", 14), "low", 16, 4, rng)
    # The brightest 200 ml are white matter.
    errors = [np.log(np.sort(fa, None)[-3125:].mean() / truth["white_matter_fa"]) for fa, _, truth in visits]
    assert 0.005 < np.std(errors, ddof=1) < 0.012


def test_a_true_pace_includes_the_slowing_by_drinking(rng):
    truth = pd.DataFrame([each for *_, each in adolescents.visits(Person("a", 14), "heavy", 3, 8, rng)])
    typical = [adolescents.MATURING.change(14, age) for age in truth.age]
    own, usual = (np.polyfit(truth.years, each, 1)[0] for each in (np.log(truth.white_matter_fa), typical))
    np.testing.assert_allclose(truth.pace, own / usual, rtol=0.05)
    assert (truth.pace < 0.8 * truth.pace_without_drinking).all()
