"""Text and cells, as spreadsheets save and open them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import write_text

MAX_TABLE_BYTES = 2**28
# A spreadsheet would run these cells. One more apostrophe is added in writing and taken off in
# reading, so a name that starts with apostrophes of its own also comes back unchanged.
_FORMULA = re.compile(r"'*[=+\-@\t\r\n]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def read_text(path: Path, advice: str) -> str:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise UldaError(f"{path} is larger than the limit of {MAX_TABLE_BYTES:,} bytes.")
    try:
        text = path.read_bytes().decode("utf-8-sig")  # line ends stay, as a name may hold one
    except UnicodeDecodeError as error:
        raise UldaError(f"{path} is not UTF-8 text. {advice}") from error
    if "\0" in text:
        raise UldaError(f"{path} is not UTF-8 text. {advice}")
    return text


def split_cells(path: Path, lines: list[str], start: int) -> tuple[str, list[list[str]]]:
    """The separator, and the cells of each row from the header, which is `lines[start]`, on."""
    rows: list[list[str]] = []
    try:
        sniffer = csv.Sniffer()
        sniffer.preferred = ["\t", ";", ","]  # a heading is likeliest to hold a comma
        separator = sniffer.sniff(lines[start].strip("\r\n"), ",;\t").delimiter
        # Spaces outside a quoted cell would make its quotes part of the text.
        text, inside = "".join(lines[start:]), rf"[^{separator}\r\n]"
        if '"' in text:
            text = re.sub(rf'(?<!{inside}) *+("(?:[^"]++|"")*+") *+(?!{inside})', r"\1", text)
        for cells in csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True):
            if rows and any(cell.strip() for cell in cells[len(rows[0]) :]):
                raise csv.Error("it has more cells than the header; put quotes around the label")
            width = len(rows[0] if rows else cells)
            rows.append((cells + [""] * width)[:width])
    except csv.Error as error:
        raise UldaError(f"{path}, row {start + len(rows) + 1}: {error}.") from error
    return separator, rows


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def guard(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not is_number(text) else text


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_cells(
    path: Path, rows: Iterable[Sequence[str]], separator: str = ",", title: str = ""
) -> None:
    """Write cells that are guarded already."""
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows(rows)
    text = title.replace("\n", "\r\n") + buffer.getvalue()
    write_text(path, text if text.isascii() else f"\ufeff{text}")  # or Excel garbles accents
