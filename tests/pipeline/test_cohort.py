import pandas as pd
import pytest

from lne.pipeline.cohort import file_labels, read_source, write_table
from lne.pipeline.errors import RefusalError

CLEAN = """subject,session,image,age,site
007,b,2.nii,71.5,Zürich
007,a,1.nii,70.25,Zürich
NA,a,3.nii,60,Genève
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "cohort.csv").write_bytes(text.encode(encoding))
        return read_source(tmp_path / "cohort.csv")

    return read


def test_ids_stay_text_and_visits_are_ordered_by_time(read, tmp_path):
    table = read(CLEAN)
    assert table[["subject", "session", "years", "site"]].to_numpy().tolist() == [
        ["007", "a", 0, "Zürich"],
        ["007", "b", 1.25, "Zürich"],
        ["NA", "a", 0, "Genève"],
    ]
    assert table.image[0] == str(tmp_path / "1.nii")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace(",", ";").replace("71.5", "71,5").replace("70.25", "70,25"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("Our study\n\n" + CLEAN.replace("\n", "\r\n\r\n") + ",,,,\n", "utf-8"),
        (CLEAN.replace("subject,session,image,age", " Subject, SESSION ,Image,Age"), "utf-8"),
    ],
)
def test_a_table_as_people_save_it_reads_the_same(read, text, encoding):
    pd.testing.assert_frame_equal(read(text, encoding), read(CLEAN))


@pytest.mark.parametrize(
    ("column", "early", "late"),
    [("days", "0", "731"), ("date", "2020-01-25", "2022-01-25"), ("date", "25.01.2020", "25.01.2022")],
)
def test_the_most_precise_time_wins(read, column, early, late):
    table = read(f"subject,image,age,{column}\na,1.nii,70,{early}\na,2.nii,71,{late}\n")
    assert table.years[1] == pytest.approx(731 / 365.25, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,image\na,1.nii", "'subject' and 'image'"),
        ("subject,image\n", "lists no scans"),
        ("subject,image\n,1.nii", "row 2: the subject is empty"),
        ("subject,image\na,1.nii\na,2.nii", "row 2: subject 'a' has several scans"),
        ("subject,image\na,1.nii\nb,1.nii", "rows 2 and 3: the same image"),
        ("subject,image,age\na,1.nii,70\na,2.nii,70", "rows 2 and 3: no time between"),
        ("subject,image,age\na,1.nii,old", "row 2: age is 'old'"),
        ("subject,image,age\na,1.nii,70,5", "row 2: 4 cells"),
        ("subject,image,age\na,1.nii,840", "not in years"),
        ("subject,image,date\na,1.nii,01/02/2020\na,2.nii,03/04/2021", "day-first and month-first"),
        ("subject,image,years,age\na,1.nii,0,70\na,2.nii,12,71", "row 3: age puts this scan 1.00 years"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_row(read, text, cause):
    with pytest.raises(RefusalError, match=cause):
        read(text)


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    subjects = ["'=1", "-3", "=cmd()", "@a"]
    write_table(pd.DataFrame({"subject": subjects, "image": list("abcd")}), tmp_path / "t.csv")
    assert list(pd.read_csv(tmp_path / "t.csv").subject) == ["''=1", "-3", "'=cmd()", "'@a"]
    assert list(read_source(tmp_path / "t.csv").subject) == subjects


def test_any_ids_give_distinct_safe_file_names():
    labels = file_labels(["007", "ab", "AB", "a_b", "../ab", "sub-007", "患者", "x" * 300, "p1"])
    assert labels["p1"] == "p1"
    assert len({label.lower() for label in labels.values()}) == 9
    assert all(label.isascii() and label.isalnum() and len(label) < 60 for label in labels.values())


def test_a_folder_is_grouped_by_bids_names_alone(tmp_path):
    for name in (
        "sub-1_ses-a_T1w.nii",
        "sub-1_ses-b_T1w.nii.gz",
        "sub-1_ses-a_FLAIR.nii",
        "x.nii",
        "._x.nii",
    ):
        (tmp_path / name).touch()
    table = read_source(tmp_path)
    assert table[["subject", "session"]].to_numpy().tolist() == [["sub-1", "a"], ["sub-1", "b"], ["x", "1"]]
    assert table.years.isna().tolist() == [True, True, False]


def test_the_command_prints_the_table_and_names_missing_images(lne, read, tmp_path):
    read(CLEAN)
    status, out, errors = lne("cohort", tmp_path)
    assert (status, out.splitlines()[0]) == (1, "subject,session,image,years,age,site")
    assert "3 scans of 2 subjects form 1 pairs" in errors
    assert f"Missing: {tmp_path / '3.nii'}" in errors
