"""The volumes that a forecast of conversion reads owe nothing to later scans."""

import nibabel
import pandas as pd

from lne.pipeline.cohort import Source
from lne.pipeline.preprocess import preprocess
from lne.pipeline.preprocess.forecast import forecast_subjects
from lne.pipeline.preprocess.scans import Subject, scans_of, stems_of
from lne.preprocessing import Modality


def listed(folder, column):
    names = pd.read_csv(folder / "cohort.csv")[column].fillna("")
    return [name and (folder / name).read_bytes() for name in names]


def test_labels_add_the_first_usable_pair_as_it_is_without_the_later_scans(raw, preprocessed, tmp_path):
    first, second, *others = (raw / name for name in pd.read_csv(raw / "cohort.csv").image)
    later, table, out = tmp_path / "later.nii", tmp_path / "t.csv", tmp_path / "out"
    nibabel.load(second).slicer[:, :, 1:].to_filename(later)
    rows = pd.DataFrame(
        {
            "subject": ["a"] * 4 + ["b"] * 2,
            "years": [0, 1, 2, 3, 0, 1],
            "image": [first, "gone.nii", second, later, *others],
        }
    )
    rows.to_csv(table, index=False)
    (tmp_path / "labels.csv").write_text("subject,conversion\na,pMCI\nb,sMCI\n")
    labelled = Source(table, labels=tmp_path / "labels.csv")

    preprocess(table, out)
    assert "forecast_image" not in pd.read_csv(out / "cohort.csv")
    times = {path: path.stat().st_mtime_ns for path in out.glob("sub-*/**/*.*")}
    preprocess(labelled, out)
    assert {path: path.stat().st_mtime_ns for path in times} == times
    # The fixture's subjects have just these two scans each.
    alone = listed(preprocessed, "image")
    assert listed(out, "forecast_image") == [*alone[:2], "", *alone[2:]]
    assert not set(listed(out, "image")[:3]) & set(alone)
    cohort = pd.read_csv(out / "cohort.csv")
    assert (cohort.forecast_image == cohort.image).tolist() == [False] * 3 + [True] * 2

    times, before = {path: path.stat().st_mtime_ns for path in out.rglob("*Forecast*")}, listed(out, "image")
    nibabel.load(first).slicer[:, :, 1:].to_filename(later)
    preprocess(labelled, out)
    assert listed(out, "image")[0] != before[0]
    assert listed(out, "forecast_image") == [*alone[:2], "", *alone[2:]]
    assert {path: path.stat().st_mtime_ns for path in times} == times


def test_a_diffusion_pair_borrows_no_t1w_from_a_later_visit():

    cohort = pd.DataFrame({"session": [*"123"], "years": [0, 1, 2], "t1w": ["", "", "late.nii"]}).assign(
        subject="a", conversion="pMCI", image="dwi.nii", bval="", bvec="", phase_encoding=""
    )
    stems = stems_of(cohort)
    subject = Subject("sub-a", scans_of(cohort, stems, Modality.of("dwi")), {}, {})
    assert subject.scans[0].companions.t1w == "late.nii"
    ordinary, (pair,) = forecast_subjects(cohort[:2], stems, [subject], Modality.of("dwi"))
    assert (ordinary, [scan.companions.t1w for scan in pair.scans]) == (set(), ["", ""])
