"""A scan is known by its voxel values, however they are stored."""

import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest

from lne.pipeline.cohort import ROW, copies, image_digest
from lne.pipeline.cohort.files import identity as content

AFFINE = np.diag([2.0, 2.0, 2.0, 1.0])


def stored_in_many_ways(voxels):
    image = nibabel.Nifti1Image(voxels, AFFINE)
    scaled = nibabel.Nifti1Image(voxels * 0.37 - 5, AFFINE, dtype=np.int16)
    return {
        "compressed.nii.gz": image,
        "float.nii": nibabel.Nifti1Image(voxels.astype(np.float32), AFFINE),
        "slope.nii": scaled,
        "freesurfer.mgz": nibabel.MGHImage(voxels, AFFINE),
        "pair.hdr": nibabel.Nifti1Pair(voxels, AFFINE),
        "sagittal.nii": image.as_reoriented([[2, -1], [0, 1], [1, -1]]),
        "other header.nii": nibabel.Nifti1Image(voxels, np.diag([-3.0, 3.0, 3.0, 1.0])),
        "fourth axis.nii": nibabel.Nifti1Image(voxels[..., None], AFFINE),
    }


def found(paths):
    names = [path.name for path in paths]
    table = pd.DataFrame({ROW: names, "subject": names, "image": [*map(str, paths)]})
    return [line.split(":")[0] for line in copies(table)]


@pytest.fixture
def scans(tmp_path, rng, monkeypatch):
    """Three scans that are larger than the part that `copies` reads first."""
    monkeypatch.setattr(content, "_LEADING_VOXELS", 1000, raising=False)
    paths = [tmp_path / f"{name}.nii" for name in "abc"]
    for path in paths:
        nibabel.Nifti1Image(rng.integers(0, 900, (20, 22, 24), np.int16), AFFINE).to_filename(path)
    return paths


@pytest.mark.parametrize("name", stored_in_many_ways(np.zeros((2, 2, 2), np.int16)))
def test_a_copy_is_found_and_has_the_same_digest(scans, tmp_path, name):
    copy = tmp_path / name
    nibabel.save(stored_in_many_ways(np.asarray(nibabel.load(scans[0]).dataobj))[name], copy)
    assert found([*scans, copy]) == [f"a.nii and {name}"]
    assert image_digest(str(copy)) == image_digest(str(scans[0])) != image_digest(str(scans[1]))


def test_one_other_voxel_makes_another_scan(scans):
    voxels = nibabel.load(scans[0]).get_fdata()
    voxels[-1, -1, -1] += 1
    nibabel.Nifti1Image(voxels, AFFINE).to_filename(scans[1])
    assert found(scans) == []


def test_scans_that_start_differently_are_not_decoded_whole(scans, monkeypatch):
    decoded = []
    monkeypatch.setattr(content, "image_digest", decoded.append)
    assert (found(scans), decoded) == ([], [])


def test_a_dicom_series_is_the_scan_that_dcm2niix_makes_of_it(data, tmp_path):
    series, converted = data / "odd/dicom_T1w_siemens_35slices", data / "heads/position_HFS_T1w.nii.gz"
    assert image_digest(str(series)) == image_digest(str(converted)) != ""
    prone = data / "heads/position_HFP_T1w.nii.gz"
    assert found([series, prone, converted]) == [f"{series.name} and {converted.name}"]
    assert found([series, shutil.copytree(series, tmp_path / "again")]) == [f"{series.name} and again"]
