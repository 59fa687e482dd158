"""Diffusion's parts, against dipy, closed forms and a phantom whose tensors are known."""

import numpy as np
import pytest
from dipy.denoise.localpca import mppca
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation
from tensor_phantom import OBLIQUE, bulge, t1w_visit, write_phantom

from lne.preprocessing import UnusableScanError, fit_series, grid_points, read_dwi
from lne.preprocessing.diffusion.denoise import denoise
from lne.preprocessing.diffusion.gradients import Gradients, read_gradients, tensor_volumes
from lne.preprocessing.diffusion.motion import head_rotation
from lne.preprocessing.diffusion.outliers import noisy_volumes, outlier_volumes
from lne.preprocessing.diffusion.series import phase_axis

LAS = np.diag([-2.0, 2, 2, 1])
TURN = Rotation.from_rotvec([10, -20, 15], degrees=True).as_matrix()


def spread(count):
    height, turn = (np.arange(count) + 0.5) / count, np.arange(count) * 2.4
    return np.column_stack(
        [np.sqrt(1 - height**2) * [np.cos(turn), np.sin(turn)][i] for i in (0, 1)] + [height]
    )


def scheme(*shells):
    values = np.concatenate([[0], *([b] * count for b, count in shells)])
    return Gradients(values, np.vstack([[0, 0, 0], *(spread(count) for _, count in shells)]))


def read(folder, bval, bvec, volumes=4, affine=LAS):
    for name, text in (("bval", bval), ("bvec", bvec)):
        (folder / name).write_bytes(text.encode())
    return read_gradients(folder / "bval", folder / "bvec", volumes, affine)


@pytest.mark.parametrize(
    ("bval", "bvec"),
    [
        ("0 1000 1000 2000\n", "0 1 0 0.6\n0 0 1 0\n0 0 0 0.8\n"),
        ("\ufeff5\r\n1000\r\n1e3\r\n2000\r\n\r\n", "nan nan nan\r\n1 0 0\r\n0 1 0\r\n0.6\t0\t0.8"),
        ("10,2000,2000,2000", "1,0.70710678,0,0.6\n0,0,0.70710678,0\n0,0,0,0.8"),
    ],
)
def test_gradient_files_read_alike_however_they_are_laid_out(tmp_path, bval, bvec):
    values, vectors = read(tmp_path, bval, bvec)
    np.testing.assert_allclose(values, [0, 1000, 1000, 2000])
    np.testing.assert_allclose(vectors[1:], [[-1, 0, 0], [0, 1, 0], [-0.6, 0, 0.8]])


@pytest.mark.parametrize("first_axis", [-2, 2])
def test_fsls_first_axis_points_the_same_way_for_either_determinant(tmp_path, first_axis):
    affine = from_matvec(TURN @ np.diag([first_axis, 2, 5]))
    vectors = read(tmp_path, "1000", "0.6 0.48 0.64", 1, affine).vectors
    np.testing.assert_allclose(vectors[0], TURN @ [-0.6, 0.48, 0.64])


@pytest.mark.parametrize(
    ("bval", "bvec", "cause"),
    [
        ("0 1000 1000", "0 1 0 0\n" * 3, "bval file has 3 numbers for 4 volumes"),
        ("0 1000 1000 1000", "0 1 0\n" * 3, "bvec file has 3 × 3 numbers"),
        ("0 1000 1000 1000", "0 1 0 0\n0 1", "bvec file cannot be read"),
        ("b 1000 1000 1000", "0 1 0 0\n" * 3, "bval file cannot be read"),
        ("", "0 1 0 0\n" * 3, "bval file has 0 numbers"),
        ("0 1000 1000 1000", "0 1000 0 0\n" * 3, "longer than 1"),
    ],
)
def test_mismatched_gradient_files_fail_with_the_cause(tmp_path, bval, bvec, cause):
    with pytest.raises(UnusableScanError, match=cause):
        read(tmp_path, bval, bvec)


def test_the_lowest_shells_that_can_fit_a_tensor_are_used():
    assert len(tensor_volumes(scheme((300, 6), (1000, 12), (np.nan, 1), (3000, 30)))) == 19
    assert len(tensor_volumes(scheme((300, 6), (1000, 3), (2000, 20), (3000, 30)))) == 30
    flat = scheme((1000, 20))
    for gradients in (scheme((1000, 5)), flat._replace(vectors=flat.vectors * [1, 1, 0])):
        with pytest.raises(UnusableScanError, match="too few directions"):
            tensor_volumes(gradients)
    with pytest.raises(UnusableScanError, match="no b0"):
        tensor_volumes(flat.select(np.arange(1, 21)))


def test_phase_encoding_is_the_tables_then_the_headers_then_front_to_back():
    sagittal = from_matvec(np.array([[0, 0, 2], [-2, 0, 0], [0, 2, 0]]))
    given = [("j-", 2), ("A>>P", 2), ("rl", None), ("", 1), ("", None)]
    assert [phase_axis(*each, sagittal) for each in given] == [1, 0, 2, 1, 0]
    with pytest.raises(UnusableScanError, match="'COL'"):
        phase_axis("COL", 1, sagittal)


def test_an_eddy_currents_shear_is_no_rotation_of_the_head():
    direction = np.array([0, 0.8, 0.6])
    matrix = from_matvec((np.eye(3) + np.outer(direction, [0.1, -0.05, 0.08])) @ TURN)
    np.testing.assert_allclose(head_rotation(matrix, direction), TURN, atol=1e-12)


def test_denoising_removes_as_much_noise_as_dipys(rng):
    clean = 10 + np.tensordot(rng.normal(size=(24, 3)), rng.normal(size=(3, 10, 11, 12)), 1)
    given = (clean + rng.normal(0, 0.5, clean.shape)).astype(np.float32)
    ours = denoise(given, np.ones(clean.shape[1:], bool))
    theirs = np.moveaxis(mppca(np.moveaxis(given, 0, -1)), -1, 0)
    assert (ours - theirs).std() < 0.05
    assert (ours - clean).std() < 1.05 * (theirs - clean).std() < 0.25


@pytest.mark.parametrize("shells", [[(1000, 12)], [(1000, 30), (2000, 30)]])
def test_any_two_corrupted_volumes_are_found_and_no_others(rng, shells):
    gradients, slices = scheme(*shells), np.arange(3000) // 100
    tensors = np.array([0.8, 0.8, 0.8, 0, 0, 0, 6])[:, None] + rng.normal(0, 0.15, (7, 3000))
    clean = np.exp(gradients.design() @ tensors + rng.normal(0, 0.05, (len(gradients.values), 3000)))
    slices = np.broadcast_to(slices, clean.shape)
    assert not outlier_volumes(clean, slices, gradients).any()
    for _ in range(10):
        signal, bad = clean.copy(), np.sort(rng.permutation(len(clean) - 1)[:2] + 1)
        for volume in bad:
            signal[volume, 1000 : rng.choice([1100, 1500, 3000])] *= rng.uniform(0.2, 0.6)
        assert np.flatnonzero(outlier_volumes(signal, slices, gradients)).tolist() == bad.tolist()


def test_a_blank_volume_and_one_full_of_noise_are_found(rng):
    volumes = rng.normal(100, 3, (13, 12, 12, 12)) * np.array([1] * 4 + [0] + [1] * 8)[:, None, None, None]
    volumes[9] += rng.normal(0, 9, volumes[9].shape)
    assert np.flatnonzero(noisy_volumes(volumes, scheme((1000, 12)), volumes[0] > 0)).tolist() == [4, 9]


def test_distortion_is_undone_against_a_t1w_that_lies_elsewhere_and_an_oblique_fibre_keeps_its_way(tmp_path):
    phantom = write_phantom(tmp_path, directions=12, distorted=True)
    series = read_dwi(*phantom.files)
    assert np.linalg.det(series.affine) > 0
    pose = from_matvec(Rotation.from_rotvec([6, -4, 8], degrees=True).as_matrix(), [20, -30, 10])
    corrected, left = fit_series(series, t1w_visit(pose)), fit_series(series)
    bent = (abs(bulge(grid_points(left.fa.shape, series.affine))) > 3) & (left.fa > 0) & (corrected.fa > 0)
    errors = [abs(each.fa - phantom.fa)[bent].mean() for each in (corrected, left)]
    assert errors[0] < 0.75 * errors[1]
    oblique = phantom.white & (phantom.direction @ OBLIQUE > 0.9999)
    assert np.median(abs(corrected.direction[oblique] @ OBLIQUE)) > np.cos(np.radians(4))
    assert corrected.dropped == []
