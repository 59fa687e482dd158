import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lne.preprocessing import read_scan, t1w_transform


def volume(path):
    return t1w_transform()(read_scan(path)).numpy()[0]


def require_same_head(one, other):
    straight, mirrored = (np.corrcoef(one.ravel(), each.ravel())[0, 1] for each in (other, other[::-1]))
    print(straight, mirrored)
    assert straight > 0.99
    assert 1 - mirrored > 3 * (1 - straight)


@pytest.fixture(scope="module")
def head(data):
    path = data / "heads/position_HFS_T1w.nii.gz"
    return nibabel.load(path), volume(path)


def test_the_dicom_series_gives_the_volume_of_its_nifti(head, data):
    require_same_head(head[1], volume(data / "odd/dicom_T1w_siemens_35slices"))


def test_every_oddity_at_once_gives_the_same_volume(head, tmp_path):
    """Other axes, byte order, scale, unit, tilt and origin, a slight shear, and NaN or negative air."""
    image = head[0].as_reoriented(np.array([[2, -1], [0, 1], [1, -1]]))
    voxels = image.get_fdata() / 1000
    voxels[voxels < 0.004] = np.nan
    voxels[voxels < 0.008] *= -1
    move = np.eye(4)
    move[:3] = np.c_[Rotation.from_rotvec([0.2, -0.1, 0.15]).as_matrix(), [300, -200, 150]]
    move[0, 1] += 0.01
    header = nibabel.Nifti2Pair.header_class(endianness=">")
    header.set_data_dtype(np.float64)
    header.set_xyzt_units("meter")
    affine = np.diag([1e-3, 1e-3, 1e-3, 1]) @ move @ image.affine
    nibabel.Nifti2Pair(voxels[..., None, None], affine, header).to_filename(tmp_path / "odd.hdr")
    require_same_head(head[1], volume(tmp_path / "odd.img"))
