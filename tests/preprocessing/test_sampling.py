import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lne.preprocessing import blur, centred_affine, grid_points, load_template, sample
from lne.preprocessing.algorithms.sampling import blur_and_thin, resample
from lne.preprocessing.longitudinal.bias_difference import log_bias_difference

SIZES = np.array([0.8, 1.1, 2.5])


def oblique(rng):
    return from_matvec(Rotation.random(rng=rng).as_matrix() * SIZES, rng.normal(0, 3, 3))


@pytest.mark.parametrize("seed", range(5))
def test_interpolation_and_blur_equal_scipys(seed):
    rng = np.random.default_rng(seed)
    voxels, affine, grid = rng.random((11, 14, 9)), oblique(rng), oblique(rng)
    indices = rng.uniform(-2, 14, (200, 3))
    expected = ndimage.map_coordinates(voxels, indices.T, order=1, mode="grid-constant")
    np.testing.assert_allclose(sample(voxels, affine, apply_affine(affine, indices)), expected, atol=1e-9)
    whole = sample(voxels, affine, apply_affine(grid, np.moveaxis(np.indices((7, 6, 5)), 0, -1)))
    np.testing.assert_allclose(resample(voxels, affine, (7, 6, 5), grid), whole, atol=1e-5)
    expected = ndimage.gaussian_filter(voxels, 1.7 / SIZES, mode="constant")
    np.testing.assert_allclose(blur(voxels, affine, 1.7), expected, atol=1e-3)


def test_a_thinned_blur_widens_a_gaussian_as_the_closed_form_says(rng):
    affine, shape = oblique(rng), (70, 51, 24)
    centre = apply_affine(affine, (33, 26, 11))
    blob = np.exp(-((grid_points(shape, affine) - centre) ** 2).sum(-1) / (2 * 4**2))
    thinned, grid = blur_and_thin(blob, affine, 3.0, 2.0)
    assert thinned.shape == (29, 29, 24)
    expected = (4 / 5) ** 3 * np.exp(-((grid_points(thinned.shape, grid) - centre) ** 2).sum(-1) / (2 * 5**2))
    np.testing.assert_allclose(thinned, expected, atol=1e-3)


def test_bias_is_found_and_shrinkage_is_not_taken_for_it():
    affine = centred_affine((80, 96, 84), 2.0, (0, -17, 6))
    points, brain = grid_points((80, 96, 84), affine), blur_and_thin(*load_template(), 1.7, 1.5)
    truth = (points - (0, -17, 6)) @ [0.001, -0.0005, 0.001]
    heads = np.array([sample(*brain, points), sample(*brain, 1.02 * points) * np.exp(truth)], np.float32)
    tissue = heads.min(axis=0) > 0.4
    fields, grid = log_bias_difference(heads, tissue, affine)
    error = (sample(fields[1] - fields[0], grid, points) - truth)[tissue]
    plain_error = np.log(heads[1][tissue] / heads[0][tissue]) - truth[tissue]
    assert error.std() < 0.25 * truth[tissue].std()
    assert abs(error.mean()) < 0.4 * abs(plain_error.mean())
