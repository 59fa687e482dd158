import nibabel
import numpy as np
import pytest

from lne.preprocessing import UnusableScanError, read_scan

AFFINE = np.diag([-4.0, 5, 6, 1])


def saved(path, voxels, affine=AFFINE, units="mm"):
    image = nibabel.Nifti1Image(voxels.astype(np.float32), affine)
    image.header.set_xyzt_units(units)
    image.header["descrip"] = "A PATIENT'S NAME"
    image.to_filename(path)
    return path


def test_voxels_and_affine_are_read_and_no_other_header_field(tmp_path, rng):
    voxels = rng.random((20, 21, 22, 1))
    image = read_scan(saved(tmp_path / "a.nii.gz", voxels))
    np.testing.assert_allclose(image.numpy()[0], voxels[..., 0], 1e-6)
    np.testing.assert_array_equal(image.affine, AFFINE)
    assert "NAME" not in str(image.meta)


def test_metres_become_millimetres(tmp_path):
    path = saved(tmp_path / "a.nii", np.ones((20, 20, 20)), np.diag([-0.004, 0.005, 0.006, 1]), "meter")
    np.testing.assert_allclose(read_scan(path).affine, AFFINE, 1e-6)


@pytest.mark.parametrize(
    ("shape", "affine", "cause"),
    [
        ((20, 20, 20, 2), AFFINE, "one 3D scan"),
        ((20, 20, 3), AFFINE, "16 slices"),
        ((20, 20, 20), None, "no orientation"),
        ((20, 20, 20), np.eye(4), "voxel sizes"),
    ],
)
def test_what_is_not_one_placed_head_is_refused(tmp_path, shape, affine, cause):
    with pytest.raises(UnusableScanError, match=cause):
        read_scan(saved(tmp_path / "a.nii", np.ones(shape), affine))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("kept", [0, 100, 5000])
def test_a_cut_file_is_called_damaged(tmp_path, rng, name, kept):
    path = saved(tmp_path / name, rng.random((20, 20, 20)))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UnusableScanError, match="damaged"):
        read_scan(path)
