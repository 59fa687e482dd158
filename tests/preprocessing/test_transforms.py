import pickle
from itertools import product

import numpy as np
import pytest
import torch
from bias import by_itk
from deepbet import BrainExtraction
from monai.data import MetaTensor
from monai.transforms import MapTransform, Orientation, Transform
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

import lne.preprocessing.algorithms.non_local_means as denoise
import lne.preprocessing.conform as conform
from lne import preprocessing
from lne.preprocessing import (
    CorrectBias,
    Denoise,
    RegisterAffine,
    RegisterAffined,
    ResampleToTemplate,
    StripSkull,
    UnusableScanError,
    ZScore,
    centred_affine,
    grid_points,
    load_template,
    read_scan,
)
from lne.preprocessing.algorithms.n4 import log_bias_field
from lne.preprocessing.algorithms.non_local_means import noise_level, non_local_means

STEPS = ["Denoise", "CorrectBias", "StripSkull", "RegisterAffine", "ResampleToTemplate", "ZScore"]


def scan(voxels, affine):
    return MetaTensor(torch.tensor(voxels, dtype=torch.float32)[None], affine=torch.tensor(affine))


@pytest.fixture(scope="module")
def brain():
    voxels, affine = load_template()
    return voxels[::2, ::2, ::2], affine @ np.diag([2.0, 2, 2, 1])


@pytest.fixture(scope="module")
def head(raw):
    return read_scan(next(raw.rglob("*.nii.gz")))


@pytest.mark.parametrize("name", STEPS)
def test_both_forms_agree_pickle_and_leave_their_input_alone(name, head, brain):
    head = head if name == "StripSkull" else scan(*brain)
    image = head.clone()
    array, dictionary = getattr(preprocessing, name)(), getattr(preprocessing, f"{name}d")("image")
    assert isinstance(array, Transform)
    assert isinstance(dictionary, MapTransform)
    result, item = array(image), pickle.loads(pickle.dumps(dictionary))({"image": image, "age": 70})
    assert item["age"] == 70
    assert torch.equal(result, item["image"])
    assert torch.equal(result.affine, item["image"].affine)
    assert not (torch.equal(result, head) and torch.equal(result.affine, head.affine))
    assert torch.equal(image, head)
    assert torch.equal(image.affine, head.affine)
    assert image.meta.keys() == head.meta.keys()


@pytest.mark.parametrize("step", [Denoise, CorrectBias, StripSkull, RegisterAffine, ZScore])
def test_an_empty_image_is_an_error_not_a_nan(step):
    with pytest.raises(UnusableScanError, match="constant"):
        step()(scan(np.zeros((20, 22, 24)), np.eye(4)))


def test_non_local_means_matches_loops(rng, monkeypatch):
    monkeypatch.setattr(denoise, "BLOCK", 3)
    voxels = rng.normal(size=(7, 8, 3))
    padded, expected = np.pad(voxels, 1, mode="edge"), np.zeros_like(voxels)
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3, 3))
    for here in np.ndindex(voxels.shape):
        near = [p for p in np.ndindex(voxels.shape) if np.abs(np.subtract(p, here)).max() <= 1]
        weights = [np.exp(-np.mean((patches[here] - patches[p]) ** 2) / (2 * 0.8**2)) for p in near]
        expected[here] = np.average([voxels[p] for p in near], weights=weights)
    np.testing.assert_allclose(non_local_means(torch.from_numpy(voxels), 0.8, 1), expected)


def test_the_noise_level_is_the_one_added(rng):
    assert noise_level(rng.normal(50, 3, (30, 31, 32)), np.ones((30, 31, 32), bool)) == pytest.approx(3, 0.05)


def test_denoising_comes_closer_to_the_clean_brain(brain, rng):
    voxels, affine = brain
    result = Denoise()(scan(voxels + rng.normal(0, 0.04, voxels.shape), affine)).numpy()[0]
    assert (result - voxels)[voxels > 0].std() < 0.7 * 0.04


def test_a_known_bias_is_divided_out(brain):
    voxels, affine = brain
    x, y, _ = np.moveaxis(grid_points(voxels.shape, affine), -1, 0)
    log_bias = x / 300 + (y / 200) ** 2
    clean, biased = (CorrectBias()(scan(v, affine)).numpy()[0] for v in (voxels, voxels * np.exp(log_bias)))
    inside = voxels > 0.3
    assert np.log(biased[inside] / clean[inside]).std() < 0.2 * log_bias[inside].std()


@pytest.mark.parametrize("degrees", [(5, -8, 4), (30, 0, 10), (-10, 10, -30), (170, 0, 85)])
def test_a_known_affine_is_found(brain, degrees):
    voxels, affine = brain
    linear = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() @ np.diag([0.9, 0.97, 0.85])
    result = RegisterAffine()(scan(voxels, from_matvec(linear, [40, -70, 25]) @ affine))
    indices = np.argwhere(voxels > 0)[::500]
    assert np.abs(apply_affine(result.affine.numpy(), indices) - apply_affine(affine, indices)).max() < 0.7


def test_a_mask_follows_its_image(brain):
    voxels, affine = brain
    affine = from_matvec(np.eye(3), [9, 0, 0]) @ affine
    item = {"image": scan(voxels, affine), "mask": scan(voxels > 0.8, affine)}
    moved = RegisterAffined(["image", "mask"], source_key="image")(item)
    assert torch.equal(moved["mask"].affine, moved["image"].affine)
    assert float(moved["mask"].affine[0, 3]) == pytest.approx(affine[0, 3] - 9, abs=0.5)


@pytest.mark.parametrize("axes", ["RAS", "PSR", "LIA"])
def test_a_blob_stays_at_its_place_on_the_grid(axes):
    affine = centred_affine((70, 80, 60), 2.0, (0, 0, 0))
    blob = np.exp(-((grid_points((70, 80, 60), affine) - (31, -22, 12)) ** 2).sum(-1) / 72)
    result = ResampleToTemplate()(Orientation(axes, labels=None)(scan(blob, affine)))
    np.testing.assert_allclose(result.affine, from_matvec(3 * np.eye(3), [-94.5, -111.5, -88.5]))
    points = grid_points((64, 64, 64), result.affine.numpy()).reshape(-1, 3)
    np.testing.assert_allclose(np.average(points, 0, result.numpy().ravel()), (31, -22, 12), atol=0.05)


def test_stripes_finer_than_the_grid_do_not_alias():
    stripes = np.broadcast_to((np.arange(120) % 4 < 2)[:, None, None], (120, 60, 60))
    result = ResampleToTemplate()(scan(stripes, centred_affine(stripes.shape, 1.0, (0, -17, 6)))).numpy()[0]
    assert np.abs(result[20:44, 28:36, 28:36] - 0.5).max() < 0.03


def test_the_z_score_is_over_the_whole_volume_and_survives_a_nan():
    voxels = np.zeros((2, 3, 4))
    voxels[0], voxels[1, 0, 0] = 6, np.nan
    result = ZScore()(scan(voxels, np.eye(4))).numpy()[0]
    for side, index in product((0, 1), np.ndindex(3, 4)):
        assert result[side][index] == pytest.approx(1 - 2 * side)


def test_the_mask_does_not_depend_on_how_the_voxels_are_stored(head):
    turn, back = Orientation("PIL", labels=None), Orientation("RAS", labels=None)
    assert torch.equal(back(StripSkull()(turn(head.clone()))), StripSkull()(head))


def test_a_scan_shifted_below_zero_is_shifted_back_and_padding_is_not(brain):
    voxels, affine = brain
    padded = np.pad(voxels[10:-10, 10:-10, 3:-3], [(10, 10), (10, 10), (3, 3)], constant_values=-1000)
    for given in (voxels - 0.6, np.where(voxels > 0, voxels, padded)):
        np.testing.assert_allclose(conform.conform(scan(given, affine))[0], voxels, atol=1e-6)


def test_a_very_large_scan_is_averaged_down_in_place(monkeypatch):
    monkeypatch.setattr(conform, "MAX_WORKING_VOXELS", 20**3)
    affine = from_matvec(np.diag([0.5, -0.5, 3]), [5, 60, 7])
    voxels, coarse = conform.conform(scan(grid_points((41, 38, 17), affine) @ [1, 2, 3], affine))
    assert voxels.shape == (20, 19, 17)
    np.testing.assert_allclose(voxels, grid_points((20, 19, 17), coarse) @ [1, 2, 3])


@pytest.mark.parametrize("seed", range(3))
def test_n4_gives_itks_field(brain, seed):
    voxels = brain[0][10:-10:4, 10:-10:4, :-10:4]
    rng = np.random.default_rng(seed)
    bias = np.tensordot(rng.normal(0, 0.01, 3), np.indices(voxels.shape), 1)
    given = np.float32(voxels * np.exp(bias + rng.normal(0, 0.03, voxels.shape))), voxels > 0.2, 3, 10
    np.testing.assert_allclose(log_bias_field(*given)[given[1]], by_itk(*given)[given[1]], atol=2e-3)


def test_the_mask_is_the_one_that_deepbets_own_driver_finds(head):
    extractor = BrainExtraction(no_gpu=True)
    expected = extractor.postprocess(extractor.run_model(head.numpy()[0], shape=(192,) * 3) > 0.5)
    assert (StripSkull().mask(head) != expected).sum() < 1e-3 * expected.sum()
