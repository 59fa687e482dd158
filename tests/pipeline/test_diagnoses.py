"""Labels as words: `none`, the spellings of diagnoses, and those that are not understood."""

import pandas as pd
import pytest

from lne.pipeline.cohort import Source, non_missing, read_source


def written(path, *rows):
    path.write_text("\n".join(rows))
    return path


def test_none_is_a_label_but_no_number_date_path_or_scanner(tmp_path):
    assert non_missing(pd.Series(["none", "None", "n/a", "low"])).tolist() == ["none", "None", "low"]
    header = "subject,image,date,age,mask,scanner,baseline_date"
    scans = written(tmp_path / "t.csv", header, "a,1,2019-03-04,None,none,None,none")
    diary = written(tmp_path / "l.csv", "subject,date,drinking", "a,2019-03-04,none", "a,2019-05-20,heavy")
    (row,) = read_source(Source(scans, labels=diary, label_columns={"diagnosis": "drinking"})).itertuples()
    assert (row.diagnosis, row.mask, row.scanner, row.baseline_date, pd.isna(row.age)) == (
        "none",
        "",
        "",
        "",
        True,
    )


# What follows MCI at 0 and 2.8 years, at 3.2 years, and the label that this gives.
ENDINGS = {
    "pMCI": "Probable AD|Alzheimer's disease|AD dementia|Dementia due to AD"
    "|Conversion: MCI to Dementia|mild AD",
    "sMCI": "MCI due to AD|aMCI|Late MCI|Mild cognitive impairment|Stable: MCI to MCI|n/a",
    "": "Cognitively normal|Demenz|3|AD?|no dementia|no progression to AD|none",
}


def test_a_diagnosis_counts_however_it_is_spelled_and_is_named_if_not_understood(lne, tmp_path):
    expected = {word: label for label, words in ENDINGS.items() for word in words.split("|")}
    rows = [
        f"{word},{years},{diagnosis}"
        for word in expected
        for years, diagnosis in ((0, "MCI"), (2.8, "MCI"), (3.2, word))
    ]
    source = written(tmp_path / "t.csv", "subject,years,diagnosis", *rows)
    _, _, errors = lne("cohort", source, "--no-images", "-o", tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv", dtype=str, na_filter=False)
    assert table.groupby("subject").conversion.first().to_dict() == expected
    assert "not understood: 'Demenz' (row 43), '3' (row 46)" in errors


@pytest.mark.parametrize(
    ("last", "options"),
    [
        (["a,m48,,AD"], {}),
        (["a,m48,-4,Demenz"], {}),
        (["a,m48,2014-01-01,AD", "a,m48,2014-01-01,MCI"], {}),
        (["a,m48,2014-01-01,AD"], {"label_columns": {"session": "visit"}}),
    ],
)
def test_dementia_at_a_visit_that_cannot_be_placed_still_rules_out_stable(tmp_path, last, options):
    visits = ["a,bl,2010-01-01", "a,m36,2013-01-01", "b,bl,2010-01-01", "b,m12,2011-01-01"]
    scans = written(
        tmp_path / "t.csv", "subject,session,date,image", *(f"{v},{i}" for i, v in enumerate(visits))
    )
    rows = ["subject,visit,date,DX", *map(",".join, zip(visits, ["MCI", "MCI", "MCI", "AD"], strict=True))]
    for more, label in (([], "sMCI"), (last, "")):
        table = read_source(Source(scans, labels=written(tmp_path / "l.csv", *rows, *more), **options))
        assert table.conversion.tolist() == [label, label, "pMCI", ""]
