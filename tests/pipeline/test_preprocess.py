import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import SimpleITK

from lne.pipeline.errors import RefusalError
from lne.pipeline.preprocess import preprocess
from lne.pipeline.store import claimed


def times(folder):
    return {path.relative_to(folder): path.stat().st_mtime_ns for path in folder.rglob("*.nii.gz")}


def test_volumes_are_z_scored_on_the_grid_and_a_subject_has_one_mask(raw, preprocessed):
    cohort = pd.read_csv(preprocessed / "cohort.csv")
    columns = ["subject", "session", "years", "age", "diagnosis"]
    pd.testing.assert_frame_equal(cohort[columns], pd.read_csv(raw / "cohort.csv")[columns])
    image = nibabel.load(preprocessed / cohort.image[0])
    assert (image.shape, image.get_data_dtype()) == ((64, 64, 64), np.float32)
    np.testing.assert_array_equal(image.affine @ [31.5, 31.5, 31.5, 1], [0, -17, 6, 1])
    assert (image.get_fdata().mean(), image.get_fdata().std()) == pytest.approx((0, 1), abs=1e-5)
    masks = [nibabel.load(preprocessed / name).get_fdata() for name in cohort["mask"]]
    assert np.array_equal(masks[0], masks[1])
    assert not np.array_equal(masks[0], masks[2])


def test_itk_brings_the_raw_scan_onto_the_volume_with_the_stored_transform(raw, preprocessed):
    row = pd.read_csv(preprocessed / "cohort.csv").iloc[3]
    scan = SimpleITK.ReadImage(raw / pd.read_csv(raw / "cohort.csv").image[3], SimpleITK.sitkFloat32)
    volume, mask = (SimpleITK.ReadImage(preprocessed / row[name]) for name in ("image", "mask"))
    moved = SimpleITK.Resample(scan, volume, SimpleITK.ReadTransform(str(preprocessed / row["transform"])))
    moved, volume, mask = map(SimpleITK.GetArrayFromImage, (moved, volume, mask))
    assert np.corrcoef(moved[mask > 0], volume[mask > 0])[0, 1] > 0.8


def test_bad_scans_are_listed_and_a_second_run_does_only_what_is_new(lne, raw, preprocessed, tmp_path, rng):
    source, out = shutil.copytree(raw, tmp_path / "raw"), shutil.copytree(preprocessed, tmp_path / "out")
    (source / "text.nii").write_text("not an image")
    nibabel.Nifti1Image(rng.random((60, 60, 60)), np.diag([3, 3, 3, 1])).to_filename(source / "noise.nii")
    with (source / "cohort.csv").open("a") as table:
        table.write("x,1,text.nii,0,,\ny,1,noise.nii,0,,\nz,1,gone.nii,0,,\n")
    inputs, outputs = times(source), times(out)
    assert lne("preprocess", source, out, "--workers", 1)[0] == 1
    qc = pd.read_csv(out / "qc.csv")
    assert qc.status.tolist() == ["ok"] * 4 + ["failed"] * 3
    assert "damaged" in qc.reason[4]
    assert "T1" in qc.reason[5]
    assert "does not exist" in qc.reason[6]
    assert len(pd.read_csv(out / "cohort.csv")) == 4
    assert (times(source), times(out)) == (inputs, outputs)


def test_another_run_is_never_overwritten(raw, preprocessed, tmp_path):
    with pytest.raises(RefusalError, match="another cohort"):
        preprocess(next(raw.rglob("*.nii.gz")), preprocessed)
    with pytest.raises(RefusalError, match="already preprocessed"):
        preprocess(preprocessed, tmp_path)
    with pytest.raises(RefusalError, match="holds a simulated cohort"):
        preprocess(raw, raw)


def test_two_commands_cannot_share_a_folder(tmp_path):
    with claimed(tmp_path, "a", {}), pytest.raises(RefusalError, match="Another"), claimed(tmp_path, "a", {}):
        pass
