"""Reading the cells of Excel and OpenDocument workbooks."""

import datetime
import io
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.sheets import MAX_TABLE_BYTES, check_filled, is_minus_one
from ulda_jax.importers.workbook_xml import Cell, cells_in

_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip, and the container of .xls
_MAX_UNPACKED_BYTES = 2**30
_MAX_CELLS = 10_000_000


class Sheet(NamedTuple):
    rows: list[list[str]]  # a merged cell is repeated in each row that it spans
    uncomputed: list[Cell]  # formulas with no stored value


def is_workbook(path: Path) -> bool:
    """Tell a workbook from a table of text, by its content."""
    with path.open("rb") as file:
        return file.read(4) in _MAGICS


def read_sheets(path: Path) -> dict[str, Sheet]:
    """The visible sheets by name, with their cells as text. A formula gives its stored value."""
    import python_calamine as calamine

    if path.stat().st_size > MAX_TABLE_BYTES:
        raise _too_large(path)
    content = path.read_bytes()
    try:
        uncomputed = _survey(path, content) if content.startswith(_MAGICS[0]) else []
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = calamine.SheetVisibleEnum.Visible
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
        sheets = {name: book.get_sheet_by_name(name) for name in names}
        ends = [sheet.end for sheet in sheets.values() if sheet.end]
        if sum((row + 1) * (column + 1) for row, column in ends) > _MAX_CELLS:
            raise _too_large(path)
        return {
            name: Sheet(_rows(sheet), [cell for cell in uncomputed if cell.sheet == name])
            for name, sheet in sheets.items()
        }
    except (
        *(calamine.CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError),
        *(KeyError, ValueError, RuntimeError),
    ) as error:
        raise UldaError(
            f"{path} is no workbook that can be read ({error}). Save it as .xlsx without a "
            "password, or as CSV UTF-8."
        ) from error


def _survey(path: Path, content: bytes) -> list[Cell]:
    """Refuse what would fill the memory. Returns the formulas that have no stored value."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
        raise _too_large(path)
    sizes: dict[str, tuple[int, int]] = {}
    uncomputed, filled, area, last = [], 0, 0, ""
    for cell in cells_in(archive):
        filled += 1
        rows, columns = sizes.get(cell.sheet, (0, 0))
        if cell.row > rows or cell.column > columns:
            sizes[cell.sheet] = size = max(rows, cell.row), max(columns, cell.column)
            area, last = area + size[0] * size[1] - rows * columns, str(cell)
            if area > _MAX_CELLS:
                raise _too_large(path, f", such as {last}")
        if not cell.computed:
            uncomputed.append(cell)
    check_filled(path, area, filled, f"Delete any stray cells far from the table, such as {last}.")
    return uncomputed


def _too_large(path: Path, example: str = "") -> UldaError:
    return UldaError(
        f"{path} is past the limit of {_MAX_CELLS:,} cells or {MAX_TABLE_BYTES:,} bytes. Delete "
        f"any stray cells far from the table{example}, or save it as CSV UTF-8."
    )


def _rows(sheet: Any) -> list[list[str]]:
    rows = [list(map(_text, cells)) for cells in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for cells in rows[top + 1 : bottom + 1]:
            cells[left : left + 1] = rows[top][left : left + 1]
    return rows


def _text(value: object) -> str:
    """As a spreadsheet would save it in a CSV, but that -1 as text keeps its apostrophe."""
    if isinstance(value, str):
        return f"'{value}" if is_minus_one(value) else value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
