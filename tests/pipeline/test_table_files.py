"""The files that tables come in and go to: encodings, stray cells, and what `-o` may replace."""

import subprocess
import sys
from zipfile import ZipFile

import openpyxl
import pytest

from lne.pipeline.cohort import Source, read_source, source_digest
from lne.pipeline.errors import RefusalError
from lne.pipeline.store import digest

WESTERN = ["Genève", "Liège", "Tromsø", "Århus", "São Paulo", "Nîmes", "Córdoba", "Gießen", "Cœur", "Añasco"]


def site_table(path, site, encoding):
    path.write_text(f"subject,image,site\na,1.nii,{site}\n", encoding)
    return path


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_one_accent_in_a_short_table_survives(tmp_path, encoding):
    sites = [read_source(site_table(tmp_path / "t.csv", site, encoding)).site[0] for site in WESTERN]
    assert sites == WESTERN


@pytest.mark.parametrize(("site", "encoding"), [("Москва", "cp1251"), ("東京都", "shift_jis")])
def test_another_alphabet_is_refused_until_its_encoding_is_named(lne, tmp_path, site, encoding):
    other = site_table(tmp_path / "other.csv", site, encoding)
    with pytest.raises(RefusalError, match=r"other\.csv is not text in .* --encoding"):
        read_source(other)
    scans = site_table(tmp_path / "t.csv", "Genève", "utf-8")
    status, out, _ = lne("cohort", scans, "--no-images", "--labels", other, "--encoding", encoding)
    assert (status, "Genève" in out, site in out) == (0, True, True)
    with pytest.raises(RefusalError, match="--encoding is 'cyrilic'"):
        read_source(Source(other, encoding="cyrilic"))


def test_utf_8_with_one_foreign_byte_is_not_garbled(tmp_path):
    (tmp_path / "t.csv").write_bytes("subject,image\nGenève,1\n".encode() + b"Li\xe8ge,2\n")
    with pytest.raises(RefusalError, match="is not text in UTF-8"):
        read_source(tmp_path / "t.csv")


def test_a_sources_digest_is_the_one_that_stored_folders_hold(tmp_path):
    stored = dict.fromkeys(
        ["images", "pattern", "date_order", "sheet", "labels", "label_date_order", "horizon"]
    )
    stored |= {"path": str(tmp_path.resolve()), "columns": {}, "label_columns": {}, "label_window": 90}
    assert source_digest(tmp_path) == digest(stored) != source_digest(Source(tmp_path, encoding="cp1250"))


def xlsx(path, stray, sheet="Sheet"):
    book = openpyxl.Workbook()
    book.create_sheet("Notes")
    for row in (("subject", "age", "image"), ("a", 60.5, "1.nii"), ("a", 62.5, "2.nii")):
        book.active.append(row)
    book[sheet][stray] = "x"
    book.active["ZZ900000"].number_format = "0.0"
    book.save(path)
    return path


def ods(path, stray):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    row, gap = (
        "<table:table-row{}>{}</table:table-row>".format,
        '<table:table-cell table:number-columns-repeated="94"/>',
    )
    rows = row("", cell("subject") + cell("image")) + row("", cell("a") + cell("1.nii"))
    rows += row(' table:number-rows-repeated="999997"', gap) + row("", gap + (cell("x") if stray else ""))
    with ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            '<office:document-content xmlns:office="o" xmlns:table="t" xmlns:text="x">'
            f'<table:table table:name="Sheet">{rows}</table:table></office:document-content>',
        )
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_a_stray_cell_is_named_within_bounded_memory(tmp_path):
    books = [xlsx(tmp_path / "a.xlsx", "CQ1000000"), xlsx(tmp_path / "b.xlsx", "XFD1048576", "Notes")]
    program = """
import resource, sys, psutil
from lne.pipeline.cohort import read_source
from lne.pipeline.errors import RefusalError
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29,) * 2)
for path in sys.argv[1:]:
    try:
        read_source(path)
    except RefusalError as error:
        print(error)
"""
    command = [sys.executable, "-c", program, *books, ods(tmp_path / "c.ods", True)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    expected = [("Sheet", "CQ1000000"), ("Notes", "XFD1048576"), ("Sheet", "CQ1000000")]
    for line, (sheet, cell) in zip(lines, expected, strict=True):
        assert f"sheet {sheet!r}" in line
        assert f"reaches to {cell}," in line


def test_far_cells_that_are_empty_or_in_another_sheet_do_no_harm(tmp_path):
    book = xlsx(tmp_path / "t.xlsx", "CQ30000", "Notes")
    assert read_source(Source(book, sheet="Sheet")).years.tolist() == [0, 2]
    assert read_source(ods(tmp_path / "t.ods", False)).subject.tolist() == ["a"]


def test_o_replaces_only_its_own_unedited_output(lne, tmp_path):
    source, saved = tmp_path / "t.csv", tmp_path / "saved.csv"
    command = ("cohort", source, "--no-images", "-o")
    source.write_text("subject,image\na,1.nii\n")
    assert lne(*command, saved)[0] == lne(*command, saved)[0] == 0
    source.write_text("subject,image\na,1.nii\nb,2.nii\n")
    assert lne(*command, saved)[0] == 0
    assert saved.read_text() == "subject,session,image,years\na,1,1.nii,0.0\nb,1,2.nii,0.0\n"

    mine = "subject,session,image,years,rating\na,1,1.nii,0.0,a week of work\n"
    for path in (saved, tmp_path / "mine.csv"):
        path.write_text(mine)
        status, _, errors = lne(*command, path)
        assert (status, path.read_text()) == (2, mine)
        assert "another name" in errors
    assert lne(*command, tmp_path)[0] == 2


def test_reading_a_cohort_does_not_import_torch(tmp_path):
    (tmp_path / "cohort.csv").write_text("subject,image\nA,a.nii\n")
    code = "import sys; from lne.pipeline.cohort import Cohort; Cohort.of(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert "pandas" in modules
    assert "torch" not in modules
