import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lne.preprocessing.sampling import blur, blur_and_thin, grid_points, resample, sample
from lne.preprocessing.shading import log_shading
from lne.preprocessing.template import centred_affine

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


def test_shading_is_found_and_shrinkage_is_not_taken_for_it():
    affine = centred_affine((60, 64, 56), 2.0, (0, 0, 0))
    points = grid_points((60, 64, 56), affine)
    radius, truth = np.linalg.norm(points, axis=-1), points @ [0.002, -0.001, 0.001]

    def ball(size):
        return np.exp(-((radius / size) ** 6))

    heads = np.array([ball(52), ball(51) * np.exp(truth)], np.float32)
    fields, grid = log_shading(heads, heads.min(axis=0) > 0.5, affine)
    found = sample(fields[1] - fields[0], grid, points)
    plain_ratio = np.log(heads[1] / heads[0] + 1e-9, where=radius < 45, out=np.zeros_like(truth))
    assert np.abs(found - truth)[radius < 45].mean() < 0.25 * np.abs(plain_ratio - truth)[radius < 45].mean()
