import shutil

import nibabel
import numpy as np
import pytest

from lne.preprocessing import UnusableScanError, read_scan


@pytest.fixture
def series(data, tmp_path, rng):
    """A copy of the real series under names that tell nothing, and its files in the order of the slices."""
    files = sorted((data / "odd/dicom_T1w_siemens_35slices").iterdir())
    names = rng.permutation(len(files))
    return [shutil.copyfile(file, tmp_path / f"IM{name}") for file, name in zip(files, names, strict=True)]


def test_a_series_is_the_image_that_dcm2niix_makes_of_it(series, data, tmp_path):
    (tmp_path / "notes.txt").write_text("not a slice")
    scan = read_scan(tmp_path)
    ours = nibabel.as_closest_canonical(nibabel.Nifti1Image(scan.numpy()[0], scan.affine.numpy()))
    theirs = nibabel.as_closest_canonical(nibabel.load(data / "heads/position_HFS_T1w.nii.gz"))
    np.testing.assert_array_equal(ours.get_fdata(), theirs.get_fdata())
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-3)
    assert set(scan.meta) == {"affine", "space", "notes"}


def replace(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda files: files[10].unlink(), "a file is missing"),
        (lambda files: files[-1].write_bytes(files[-1].read_bytes()[:-5000]), "truncated"),
        (lambda files: shutil.copy(files[3], files[3].with_name("copy")), "share a position"),
        (lambda files: replace(files[0], b"67060.2022040715044", b"67060.2022040715045"), "2 DICOM series"),
        (
            lambda files: [replace(f, b"\x20\x00\x37\x00", b"\x20\x00\x36\x00") for f in files],
            "no orientation",
        ),
        (lambda files: [file.unlink() for file in files[1:]], "2D image"),
        (lambda files: [file.unlink() for file in files], "0 DICOM series"),
    ],
)
def test_a_spoilt_series_is_refused_with_the_cause(series, tmp_path, spoil, cause):
    spoil(series)
    with pytest.raises(UnusableScanError, match=cause):
        read_scan(tmp_path)
