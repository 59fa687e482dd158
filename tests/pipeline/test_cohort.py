"""Tables: their forms, their columns, time, visits, and what `lne cohort` says of them."""

import csv
import io
import shutil
from datetime import date, timedelta
from pathlib import Path

import nibabel
import numpy as np
import openpyxl
import pandas as pd
import pytest

from lne.pipeline.cohort import Source, read_source, source_digest, stored_digest, write_table
from lne.pipeline.errors import RefusalError
from lne.pipeline.store import file_labels

CLEAN = """subject,session,image,age,site
007,b,2.nii,71.5,Zürich
007,a,1.nii,70.25,Zürich
NA,a,3.nii,60,Genève
7,a,4.nii,61,Genève
1E5,a,5.nii,62,Genève
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "cohort.csv").write_bytes(text.encode(encoding))
        return read_source(Source(tmp_path / "cohort.csv", **options))

    return read


def test_ids_stay_text_and_visits_are_ordered_by_time(read, tmp_path):
    table = read(CLEAN)
    assert table.subject.tolist() == ["007", "007", "1E5", "7", "NA"]
    assert table[["session", "years", "site"]][:2].to_numpy().tolist() == [
        ["a", 0, "Zürich"],
        ["b", 1.25, "Zürich"],
    ]
    assert table.image[0] == str(tmp_path / "1.nii")
    table = read("subject,session,image,days\na,ses-10,1,10\na,bl,2,900\na,m06,3,0\na,ses-2,4,500")
    assert table.session.tolist() == ["m06", "ses-10", "ses-2", "bl"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace(",", ";").replace("71.5", "71,5").replace("70.25", "70,25"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", "   ").replace("\n", "\r"), "utf-8"),
        ("Subject\nOur study\n\n" + CLEAN.replace("\n", "\r\n\r\n") + ",,,,\n", "utf-8"),
        (CLEAN.replace("subject,session,image,age", " Subject, SESSION ,Image,Age"), "utf-8"),
        (CLEAN.replace("subject,session,image", "Patient ID,Visit,File_Name"), "utf-8"),
    ],
)
def test_a_table_as_people_save_it_reads_the_same(read, text, encoding):
    pd.testing.assert_frame_equal(read(text, encoding), read(CLEAN))


def test_a_workbook_reads_as_its_csv(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    for name in ("Scans", "Older"):
        sheet = book.create_sheet(name)
        for row in (["Our scans"], [], ["Subject", "Image", "Date", "Age", "MMSE"]):
            sheet.append(row)
        sheet.append(["007", "1.nii", date(2020, 3, 4), 70.5, 29])
        sheet.append(["007", "2.nii", date(2021, 2, 1), 71.4, None])
        sheet.append(["NA" if name == "Scans" else None, "3.nii", None, 60, 30])
        sheet.append([7, "4.nii", None, 61, 28])
    book.save(tmp_path / "t.xlsx")
    text = "subject,image,date,age,MMSE\n007,1.nii,2020-03-04,70.5,29\n007,2.nii,2021-02-01,71.4,\n"
    expected = read(text + "NA,3.nii,,60,30\n7,4.nii,,61,28")
    pd.testing.assert_frame_equal(read_source(tmp_path / "t.xlsx"), expected)
    with pytest.raises(RefusalError, match="row 6: the subject is empty"):
        read_source(Source(tmp_path / "t.xlsx", sheet="Older"))
    (tmp_path / "t.xlsx").write_bytes((tmp_path / "t.xlsx").read_bytes()[:2000])
    with pytest.raises(RefusalError, match="not a readable workbook"):
        read_source(tmp_path / "t.xlsx")


def test_a_real_xls_has_its_repeated_ids_named(lne, data):
    status, _, errors = lne("cohort", data / "tables/IXI.xls", "--no-images")
    assert status == 2
    assert "subject from 'IXI_ID', date from 'STUDY_DATE', age from 'AGE'" in errors
    assert "row 214 and row 215: a repeated row" in errors


@pytest.mark.parametrize(
    ("column", "early", "late"),
    [
        ("days", "0", "731"),
        ("date", "2020-01-25", "2022-01-25T23:30:00-05:00"),
        ("Scan Date", "25.01.2020", "25.01.2022"),
        ("date", "1/25/20", "01/25/2022 1:05 PM"),
        ("date", "25-Jan-20", "January 25th, 2022"),
        ("date", "20200125", "2022/1/25"),
    ],
)
def test_the_most_precise_time_wins(read, column, early, late):
    table = read(f"subject;image;age;{column}\na;1.nii;70;{early}\na;2.nii;71;{late}\n")
    assert table.years[1] == pytest.approx(731 / 365.25, abs=1e-6)


@pytest.mark.parametrize(("order", "days"), [("dmy", 457), ("mdy", 428), ("ymd", 820)])
def test_the_order_of_a_date_is_asked_for_and_obeyed(read, order, days):
    text = "subject,image,date\na,1.nii,01/02/20\na,2.nii,03/05/21"
    with pytest.raises(RefusalError, match=r"row 2: .* day-first and month-first.*--date-order"):
        read(text)
    assert read(text, date_order=order).years[1] == pytest.approx(days / 365.25, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("who,image\na,1.nii", "--column subject=NAME"),
        ("subject,age\na,70", "--images DIR"),
        ("PTID,Patient ID,image\na,b,1.nii", "could each be the subject"),
        ("subject,image,date,scan_date\na,1.nii,2020-01-01,2020-02-02", "could each be the date"),
        ("subject,image\n", "lists no scans"),
        ('subject,image\na,"1.nii\nb,2.nii\n', "row 2 opens a quote"),
        ("subject,image\n,1.nii", "row 2: the subject is empty"),
        ("subject,image\na,1.nii\na,2.nii", "row 2: subject 'a' has several scans"),
        ("subject,image,days\na,1.nii,0\na,2.nii,", "row 3: subject 'a' has several scans"),
        ("subject,image\na,1.nii\nb,x/../1.nii", "row 2 and row 3: the same image under two subjects"),
        ("subject,session,image,days\na,x,1,0\na,y,2,0", "row 2 and row 3: a zero interval"),
        ("subject,session,image,days\na,x,1,0\na,x,2,400", "same subject and session, but 400 days"),
        ("subject,image,age\na,1.nii,old", "row 2: age is 'old'"),
        ("subject,image,days\na,1.nii,1.234", "thousands separator"),
        ("subject,image,age\na,1.nii,70,5", "row 2: 4 cells"),
        ("subject,image,age\na,1.nii,840", "not in years"),
        ("subject,image,date\na,1.nii,43528", "row 2: date '43528' is no date"),
        ("subject,image,date\na,1,25/01/2020\na,2,01/25/2021", "row 3: .* does not read day-first"),
        ("subject,image,date\na,1,2020-04-03\na,2,25/03/2021", "row 3: .* written unlike others"),
        ("subject,image,years,age\na,1.nii,0,70\na,2.nii,12,71", "row 3: age puts this scan 1.00 years"),
        ("subject,image,days,age\na,1,0,70.1\na,2,400,\na,3,800,70.1", "row 4: .*baseline_age=NAME"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_row(read, text, cause):
    with pytest.raises(RefusalError, match=cause):
        read(text)


def test_a_chosen_column_wins_and_the_one_it_displaces_is_kept(read):
    text = "subject,Code,image,days,AGE\nx,a,1,0,70\ny,a,2,731,70"
    table = read(text, columns={"subject": "code", "baseline_age": "AGE"})
    assert table[["subject", "source_subject"]].to_numpy().tolist() == [["a", "x"], ["a", "y"]]
    assert table.age.tolist() == pytest.approx([70, 72], abs=0.01)
    for columns, cause in (({"date": "when"}, "no column 'when'"), ({"subjct": "Code"}, "knows no 'subjct'")):
        with pytest.raises(RefusalError, match=cause):
            read(text, columns=columns)


@pytest.mark.parametrize(
    ("text", "years", "ages"),
    [
        ("years,age\na,1,0,70\na,2,1.52,71\nb,3,0,60.1234", [0, 1.52, 0], [70, 71, 60.1234]),
        ("years,days,age_bl\na,1,0,0,70.2\na,2,1,548,70.2", [0, 1.5], [70.2, 71.7]),
    ],
)
def test_a_rounded_column_never_bends_an_exact_one(read, tmp_path, text, years, ages):
    write_table(read(f"subject,image,{text}"), tmp_path / "again.csv")
    table = read_source(tmp_path / "again.csv")
    assert table.years.tolist() == pytest.approx(years, abs=0.001)
    assert table.age.tolist() == pytest.approx(ages, abs=0.001)


def test_masks_are_absolute_or_empty(read, tmp_path):
    assert read("subject,image,mask\na,1.nii,m\\1.nii\nb,2.nii,")["mask"].tolist() == [
        str(tmp_path / "m/1.nii"),
        "",
    ]


def random_cohort(rng):
    """Return rows as a person might keep them, and each image's true time. Some subjects have only ages."""
    rows, truth = [], {}
    for subject in ["007", "7", "=1+1", "a/b", "<b>", "NA", "ab", "A-B"]:
        born, day, dated = date(1940, 1, 1), date(2005, 1, 13), rng.random() < 0.7
        for visit in rng.permutation(9)[: rng.integers(1, 5)]:
            day += timedelta(int(rng.choice([5, 200, 800])))
            for run in range(rng.integers(1, 3)):
                image, age = f"{len(rows)}-run{run}.nii", (day - born).days // 365.25
                rows.append(
                    [subject, f"v{visit}", image, day.strftime("%d/%m/%Y") * dated, age, "2001-01-01"]
                )
                truth[image] = (day - born).days / 365.25 if dated else age
    return rows, truth


@pytest.mark.parametrize("seed", range(8))
def test_any_order_of_rows_gives_the_true_times_and_survives_being_written(read, tmp_path, seed):
    rng, tables = np.random.default_rng(seed), []
    rows, truth = random_cohort(rng)
    for _ in range(2):
        text = io.StringIO()
        header = ["PTID", "Visit", "Path", "When", "Age", "EXAMDATE"]
        csv.writer(text).writerows([header, *(rows[i] for i in rng.permutation(len(rows)))])
        tables.append(read(text.getvalue(), columns={"date": "When"}, date_order="dmy"))
    table = tables[0]
    pd.testing.assert_frame_equal(*tables)
    true = table.image.map(lambda path: truth[Path(path).name])
    np.testing.assert_allclose(table.years, true - true.groupby(table.subject).transform("min"), atol=1e-5)

    kept = table[rng.random(len(table)) < 0.7].reset_index(drop=True)
    kept["years"] = (kept.years - kept.groupby("subject").years.transform("min")).round(6)
    write_table(kept, tmp_path / "again.csv")
    again = read_source(tmp_path / "again.csv").reindex(columns=kept.columns, fill_value="")
    pd.testing.assert_frame_equal(again, kept, atol=1e-5)


def test_a_declined_column_stays_declined_when_the_table_is_read_again(read, tmp_path):
    table = read("subject,image,days,EXAMDATE\na,1,0,soon\na,2,400,later", columns={"date": ""})
    write_table(table, tmp_path / "again.csv")
    pd.testing.assert_frame_equal(read_source(tmp_path / "again.csv"), table)


def test_repeats_are_marked_in_the_order_of_their_names(read):
    table = read("subject,image,days\na,run-10,0\na,run-2,0\na,later,400")
    assert table[["session", "repeat_of"]].to_numpy().tolist() == [["1", ""], ["1-repeat2", "1"], ["2", ""]]
    assert table.image[0].endswith("run-2")


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    subjects = ["'=1", "-3", "=cmd()", "@a"]
    write_table(pd.DataFrame({"subject": subjects, "image": list("abcd")}), tmp_path / "t.csv")
    assert list(pd.read_csv(tmp_path / "t.csv").subject) == ["''=1", "-3", "'=cmd()", "'@a"]
    assert list(read_source(tmp_path / "t.csv").subject) == subjects


def test_any_ids_give_distinct_safe_file_names():
    ids = ["007", "ab", "AB", "a_b", "../ab", "a/b", "<b>", "=1+1", "sub-007", "患者", "x" * 300, "p1"]
    ids.append(file_labels(ids)["a/b"])
    labels = file_labels(ids)
    assert labels["p1"] == "p1"
    assert len({label.lower() for label in labels.values()}) == len(ids)
    assert all(label.isascii() and label.isalnum() and len(label) < 70 for label in labels.values())


def test_the_command_sums_up_and_names_missing_images(lne, read, tmp_path):
    read(
        "PTID,image,days,age,Scanner,Field Strength,Group\n"
        "a,1,0,70,Trio,3T,CN\na,2,10,70,trio,2.89,CN\na,3,730,72,Trio,3,CN\n"
        "A,4,0,80,,1.5,AD\nA,5,365,81,Trio,3,AD\n"
    )
    for name in "1234":
        (tmp_path / name).write_text(name)
    status, out, errors = lne("cohort", tmp_path)
    assert status == 1
    assert out.startswith("subject,session,image,years,age,")
    for line in (
        "subject from 'PTID'",
        "5 scans of 2 subjects form 2 pairs",
        "1 pairs under 90 days apart, and 1 across a change of scanner",
        "Intervals: 1.97 to 2.00 years",
        "Ages: 70.0 to 81.0 years, median 72.0",
        "Subjects by diagnosis: AD 1, CN 1",
        "'a' and 'A' differ only in case",
        f"Missing: row 6: {tmp_path / '5'}",
    ):
        assert line in errors
    assert lne("cohort", tmp_path, "--no-images")[0] == 0


def test_the_command_lists_every_kind_of_problem_at_once(lne, tmp_path, rng):
    voxels = np.zeros((100, 100, 100), np.float32)
    for name in ("1.nii", "2.nii", "3.nii.gz"):
        voxels[-1] = rng.random((100, 100))
        nibabel.Nifti1Image(voxels.T, np.eye(4)).to_filename(tmp_path / name)
    nibabel.Nifti2Pair(voxels.T, 2 * np.eye(4)).to_filename(tmp_path / "copy.hdr")
    (tmp_path / "t.csv").write_text(
        "subject,session,image,date,age\n"
        "a,x,1.nii,2020-01-01,70\na,x,1.nii,2020-01-01,70\na,y,2.nii,2020-01-01,70\n"
        "b,x,3.nii.gz,2020-01-01,70\nb,y,gone.nii,2021-01-01,75\nc,x,copy.hdr,,60\nc,y,lost.nii,,62\n"
    )
    status, out, errors = lne("cohort", tmp_path / "t.csv")
    assert (status, out, errors.count("by content")) == (2, "", 1)
    for line in (
        "row 2 and row 3: a repeated row",
        "row 2 and row 4: a zero interval",
        "row 6: age puts this scan 5.00 years",
        "Missing: row 6",
        "row 5 and row 7: the same image by content, under the subjects 'b' and 'c'",
        "only in whole years for 1 subjects",
    ):
        assert line in errors


def test_a_saved_table_has_relative_paths_and_never_replaces_an_input(lne, read, tmp_path):
    table, saved = read(CLEAN), tmp_path / "out/saved.csv"
    assert lne("cohort", tmp_path, "--no-images", "-o", saved)[:2] == (0, "")
    assert pd.read_csv(saved).image[0] == "../1.nii"
    pd.testing.assert_frame_equal(read_source(saved), table)
    for source, output in ((saved, saved), (saved, tmp_path / "cohort.csv")):
        before = output.read_bytes()
        assert lne("cohort", source, "--no-images", "-o", output)[0] == 2
        assert output.read_bytes() == before


def test_a_sources_digest_covers_its_options(read, tmp_path):
    read(CLEAN)
    assert source_digest(tmp_path) == source_digest(Source(str(tmp_path / "cohort.csv")))
    assert source_digest(tmp_path) != source_digest(Source(tmp_path, date_order="dmy"))


@pytest.mark.parametrize(
    ("scan", "part"), [("a.nii", "a.nii"), ("a.hdr.gz", "a.img.gz"), ("a.IMG", "a.HDR"), ("d", "d/2")]
)
def test_an_images_digest_covers_every_file_of_it_but_no_name(tmp_path, scan, part):
    one = tmp_path / "one"
    (one / "d").mkdir(parents=True)
    for name in ("a.nii", "a.hdr.gz", "a.img.gz", "a.IMG", "a.HDR", "d/1", "d/2"):
        (one / name).write_text(name)
    other = shutil.copytree(one, tmp_path / "other")
    assert stored_digest(one / scan) == stored_digest(other / scan) != ""
    (other / part).write_text("changed")
    assert stored_digest(other / scan) not in ("", stored_digest(one / scan))
    assert stored_digest(tmp_path / scan) == stored_digest("") == ""
