"""Reading the cells of Excel and OpenDocument workbooks."""

import datetime
import io
import zipfile
from pathlib import Path
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.sheets import MAX_TABLE_BYTES

_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip, and the container of .xls
_MAX_UNPACKED_BYTES = 2**30
_MAX_CELLS = 10_000_000


def is_workbook(path: Path) -> bool:
    """Tell a workbook from a table of text, by its content."""
    with path.open("rb") as file:
        return file.read(4) in _MAGICS


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Read a workbook's cells as text."""
    import python_calamine as calamine

    too_large = UldaError(
        f"{path} is past the limit of {_MAX_CELLS:,} cells or {MAX_TABLE_BYTES:,} bytes. Delete "
        "any stray cells far from the table, or save it as CSV UTF-8."
    )
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise too_large
    content = path.read_bytes()
    try:
        if content.startswith(_MAGICS[0]):
            members = zipfile.ZipFile(io.BytesIO(content)).infolist()
            if sum(member.file_size for member in members) > _MAX_UNPACKED_BYTES:
                raise too_large
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = calamine.SheetVisibleEnum.Visible
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
        sheets = {name: book.get_sheet_by_name(name) for name in names}
        ends = [sheet.end for sheet in sheets.values() if sheet.end]
        if sum((row + 1) * (column + 1) for row, column in ends) > _MAX_CELLS:
            raise too_large
        return {name: rows for name, sheet in sheets.items() if (rows := _rows(sheet))}
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise UldaError(
            f"{path} is no workbook that can be read ({error}). Save it as .xlsx without a "
            "password, or as CSV UTF-8."
        ) from error


def _rows(sheet: Any) -> list[list[str]]:
    rows = [list(map(_text, cells)) for cells in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for cells in rows[top + 1 : bottom + 1]:
            cells[left : left + 1] = rows[top][left : left + 1]
    return rows


def _text(value: object) -> str:
    """As a spreadsheet would save it in a CSV."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
