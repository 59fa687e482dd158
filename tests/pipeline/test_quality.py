"""Real heads, and what people give by mistake, through the command."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from lne.pipeline.dataset import read_volume, write_on_grid
from lne.pipeline.preprocess import preprocess
from lne.pipeline.preprocess.outliers import flag_outliers

# Visits of one subject share the part before the slash.
WHOLE = {
    "strong bias": "heads/allineate_2mm_T1w",
    "1 mm": "heads/colin27_T1w",
    "stripped": "heads/colin27_brain",
    "neck": "heads/myconnectome_ses006_T1w",
    "position/prone": "heads/position_HFP_T1w",
    "position/supine": "heads/position_HFS_T1w",
    "ms/first": "ms/patient01/study1_T1W",
    "ms/second": "ms/patient01/study2_T1W",
    "thick slices": "ms/patient03/study2_T1W",
    "large ventricles": "ixi/t1/IXI175-HH-1570_T1",
}
WRONG = {
    "phantom": ("odd/philips_phantom_T1w", "fits the template poorly"),
    "ms/flair": ("ms/patient01/study2_FLAIR", "white matter is too dark"),
    "position/cut": ("heads/position_HFDL_T1w", "field of view cuts"),
    "position/stranger": ("ixi/t1/IXI012-HH-1211_T1", "another person"),
}
MADE_WRONG = {
    "ct": "T1",
    "half": "whole T1w head",
    "small voxels": "voxel sizes",
    "wide voxels": "voxel sizes",
    "pair/as it was": "left-right flip",
    "pair/mirrored": "left-right flip",
}


def made_from_a_real_head(data):
    image, labels = (
        nibabel.as_closest_canonical(nibabel.load(data / f"ixi/{name}.nii.gz"))
        for name in ("t1/IXI013-HH-1212_T1", "seg/IXI013-HH-1212_seg")
    )
    voxels, affine, brain = image.get_fdata(), image.affine, labels.get_fdata() > 0
    millimetres_out = ndimage.distance_transform_edt(~brain, 2)
    ct = np.select([millimetres_out < 3, millimetres_out < 9, millimetres_out < 15], [10, 1200, 30], -1000.0)
    ct[brain] = np.interp(voxels[brain] / np.median(voxels[brain]), [0.3, 0.8, 1.2], [8, 40, 28])
    return {
        "tilted": (ndimage.rotate(voxels, 30, (1, 2), order=1), affine),
        "on its back": (voxels, np.eye(4)[[0, 2, 1, 3]] @ np.diag([1, 1, -1, 1]) @ affine),
        "z-scored": ((voxels - voxels.mean()) / voxels.std(), affine),
        "ct": (ct, affine),
        "half": (voxels * (np.arange(len(voxels)) > len(voxels) / 2)[:, None, None], affine),
        "small voxels": (voxels, affine @ np.diag([0.75, 0.75, 0.75, 1])),
        "wide voxels": (voxels, affine @ np.diag([1, 1, 1.5, 1])),
        "pair/as it was": (voxels, affine),
        "pair/mirrored": (voxels[::-1], affine),
    }


@pytest.fixture(scope="module")
def qc(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quality")
    images = {
        name: data / f"{path}.nii.gz" for name, path in (WHOLE | {k: v[0] for k, v in WRONG.items()}).items()
    }
    for index, (name, (voxels, affine)) in enumerate(made_from_a_real_head(data).items()):
        images[name] = folder / f"{index}.nii"
        nibabel.Nifti1Image(voxels.astype(np.float32), affine).to_filename(images[name])
    rows = [(name.split("/")[0], name, image, years) for years, (name, image) in enumerate(images.items())]
    pd.DataFrame(rows, columns=["subject", "session", "image", "years"]).to_csv(folder / "t.csv", index=False)
    qc = preprocess(folder / "t.csv", folder / "out").set_index("session")
    used = pd.read_csv(folder / "out/cohort.csv", index_col="session").image
    return qc.assign(volume=used.map((folder / "out").joinpath))


@pytest.mark.parametrize("name", [*WHOLE, "tilted", "z-scored"])
def test_a_whole_head_registers(qc, name):
    assert qc.status[name] != "failed"
    assert qc.template_fit[name] > 0.4
    assert qc.volume[name].is_file()


@pytest.mark.parametrize(("name", "cause"), [*((k, v[1]) for k, v in WRONG.items()), *MADE_WRONG.items()])
def test_what_is_no_t1w_head_of_this_subject_never_reaches_training(qc, name, cause):
    assert qc.status[name] == "failed"
    assert cause in qc.reason[name]
    assert pd.isna(qc.volume[name])


def test_a_head_that_is_turned_or_shifted_below_zero_gives_the_same_volume(qc):
    volumes = [read_volume(qc.volume[name]).ravel() for name in ("tilted", "on its back", "z-scored")]
    assert np.corrcoef(volumes).min() > 0.99
    assert qc.status["on its back"] == "flagged"
    assert qc.tilt["on its back"] == pytest.approx(90, abs=15)


def test_a_volume_far_from_the_cohort_is_flagged(tmp_path, rng):
    common, paths = rng.normal(size=(64,) * 3), pd.Series([tmp_path / f"{n}.nii" for n in range(12)])
    for path, noise in zip(paths, [0.1] * 11 + [0.3], strict=True):
        voxels = common + rng.normal(0, noise, common.shape)
        write_on_grid((voxels / voxels.std()).astype(np.float32), path, "")
    qc = pd.DataFrame({"subject": range(12), "status": "ok", "reason": ""})
    judged = flag_outliers(qc, paths)
    assert judged.status.tolist() == ["ok"] * 11 + ["flagged"]
    assert judged.cohort_distance[11] == pytest.approx(3, abs=0.2)
    assert flag_outliers(qc[3:], paths[3:]).status.eq("ok").all()
