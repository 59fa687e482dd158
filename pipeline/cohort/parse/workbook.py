"""A workbook's sheets as text, without the gigabytes that one stray cell would take."""

import re
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from posixpath import join, normpath
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

import pandas as pd
from python_calamine import CalamineError, load_workbook

from ...errors import RefusalError

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_SPARSE_CELLS = 2_000_000
MIN_FILLED_SHARE = 0.02
_CHUNK_BYTES = 2**22
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\b[^>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^>]*(?<!/)>(?!</)""")

Cells = Iterator[tuple[int, int]]
"""The row and the column of each filled cell, counted from 1."""


def read_sheets(path: Path, wanted: str | None) -> dict[str, list[list[str]]]:
    """Return the rows of the `wanted` sheet, or of every sheet.

    Raises:
        RefusalError: the file is damaged, lacks that sheet, or has a cell far outside its table.
    """
    try:
        names = []
        for name, cells in _sheets(path):
            names.append(name)
            # Calamine reads all sheets of an ods file at once.
            if wanted in (None, name) or path.suffix.lower() == ".ods":
                _refuse_stray_cell(path, name, cells)
        if wanted not in (None, *names):
            raise RefusalError(
                f"{path} has no sheet {wanted!r}. Its sheets are {', '.join(map(repr, names))}."
            )
        which = None if wanted is None else [wanted]
        sheets = pd.read_excel(path, which, header=None, dtype=str, na_filter=False, engine="calamine")
    except (CalamineError, BadZipFile, zlib.error, ElementTree.ParseError, KeyError, ValueError) as error:
        raise RefusalError(
            f"{path} is not a readable workbook ({error}). Save it again, or as CSV."
        ) from error
    return {name: sheet.fillna("").to_numpy().tolist() for name, sheet in sheets.items()}


def _refuse_stray_cell(path: Path, sheet: str, cells: Cells) -> None:
    """Refuse a sparse sheet: calamine allocates the rectangle around its cells, and aborts if it cannot."""
    height = width = filled = 0
    lowest = widest = (0, 0)
    for row, column in cells:
        filled += 1
        if row >= height:
            height, lowest = row, (row, column)
        if column > width:
            width, widest = column, (row, column)
    if height * width > max(MAX_SPARSE_CELLS, filled / MIN_FILLED_SHARE):
        corners = " and ".join(sorted({f"{_letters(column)}{row}" for row, column in (lowest, widest)}))
        raise RefusalError(
            f"The sheet {sheet!r} of {path} reaches to {corners}, but only {filled} of its cells are filled. "
            "Delete what lies outside the table, or copy the table to a new workbook."
        )


def _letters(column: int) -> str:
    """Return a column's name, such as AB for 28."""
    return _letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column else ""


@cache
def _column(letters: bytes) -> int:
    """Return a column's number, such as 28 for AB."""
    return _column(letters[:-1]) * 26 + letters[-1] - ord("A") + 1 if letters else 0


def _sheets(path: Path) -> Iterator[tuple[str, Cells]]:
    """Yield each sheet's name and filled cells, without loading an xlsx or ods sheet."""
    if not is_zipfile(path):
        # An xls sheet ends at IV65536, which calamine can hold.
        with load_workbook(path) as book:
            for name in book.sheet_names:
                rows = enumerate(book.get_sheet_by_name(name).to_python(skip_empty_area=False), 1)
                yield name, ((n, c) for n, row in rows if any(row) for c, x in enumerate(row, 1) if x != "")
        return
    with ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            for table in ElementTree.fromstring(archive.read("content.xml")).iterfind(".//{*}table"):
                yield _attributes(table)["name"], _ods_cells(table)
            return
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): normpath(join("/xl", link.attrib["Target"]))[1:] for link in links}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            yield sheet.attrib["name"], _xlsx_cells(archive, parts[_attributes(sheet)["id"]])


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    """Return an element's attributes without their namespaces."""
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def _xlsx_cells(archive: ZipFile, part: str) -> Cells:
    with archive.open(part) as file:
        rest = b""
        while chunk := file.read(_CHUNK_BYTES):
            whole_rows, _, rest = (rest + chunk).rpartition(b"row>")
            yield from ((int(row), _column(letters)) for letters, row in _FILLED_CELL.findall(whole_rows))


def _ods_cells(table: ElementTree.Element) -> Cells:
    last_row = 0
    for row in table.iterfind(".//{*}table-row"):
        rows = int(_attributes(row).get("number-rows-repeated", 1))
        last_row, last_column = last_row + rows, 0
        for cell in map(_attributes, row):
            columns = int(cell.get("number-columns-repeated", 1))
            last_column += columns
            if "value-type" in cell:
                # A run of equal cells counts once: a fill to the sheet's end is as stray as one cell there.
                yield last_row, last_column
