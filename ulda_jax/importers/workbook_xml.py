"""What calamine cannot tell of a workbook before it has made room for every cell, or at all."""

import posixpath
from collections.abc import Iterator
from typing import IO, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


class Cell(NamedTuple):
    """A cell that holds something. Rows and columns count from 1."""

    sheet: str
    row: int
    column: int
    computed: bool  # False for a formula with no stored value

    def __str__(self) -> str:
        letters, rest = "", self.column
        while rest:
            rest, letter = divmod(rest - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"{self.sheet}!{letters}{self.row}"


def cells_in(archive: ZipFile) -> Iterator[Cell]:
    """The cells of an `.xlsx` or `.ods` file. Of a run of equal cells, only the last is given."""
    if "content.xml" in archive.namelist():
        yield from _open_document_cells(archive.open("content.xml"))
    elif "xl/workbook.xml" in archive.namelist():
        book = ElementTree.parse(archive.open("xl/workbook.xml"))
        links = ElementTree.parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
        files = {x.get("Id"): posixpath.join("/xl", x.get("Target", ""))[1:] for x in links}
        # XlsxWriter stores 0 for every formula, and asks for all to be computed on opening.
        stale = any(x.get("fullCalcOnLoad") in ("1", "true") for x in book.iterfind("{*}calcPr"))
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            if sheet.get("state", "visible") == "visible":
                link = next((x for key, x in sheet.items() if key.endswith("}id")), "")
                yield from _excel_cells(sheet.get("name", ""), archive.open(files[link]), stale)


def _excel_cells(sheet: str, file: IO[bytes], stale: bool) -> Iterator[Cell]:
    row = 0
    for _, element in ElementTree.iterparse(file):
        if element.tag.rpartition("}")[2] != "row":
            continue
        row, column = int(element.get("r", row + 1)), 0
        for cell in element:
            letters = (place := cell.get("r", "")).rstrip("0123456789")
            column = _column_number(letters) or column + 1
            if parts := {part.tag.rpartition("}")[2]: part.text or "" for part in cell}:
                value = parts.get("v")
                lacks = value in (None, "", "0") if stale else not value and cell.get("t") != "str"
                computed = "f" not in parts or "is" in parts or not lacks
                yield Cell(sheet, int(place[len(letters) :] or row), column, computed)
        element.clear()


def _column_number(letters: str) -> int:
    return sum((int(x, 36) - 9) * 26**at for at, x in enumerate(reversed(letters[:8])))


def _open_document_cells(file: IO[bytes]) -> Iterator[Cell]:
    sheet, row = "", 0
    for event, element in ElementTree.iterparse(file, ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            sheet, row = element.get(f"{_TABLE}name", ""), 0
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            row, column = row + int(element.get(f"{_TABLE}number-rows-repeated", 1)), 0
            for cell in element:
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                has_value = _VALUE_TYPE in cell.attrib or len(cell) > 0
                if has_value or f"{_TABLE}formula" in cell.attrib:
                    yield Cell(sheet, row, column, has_value)
            element.clear()
