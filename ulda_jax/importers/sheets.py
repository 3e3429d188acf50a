"""Text and cells, as spreadsheets save and open them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import atomic

MAX_TABLE_BYTES = 2**28
SEPARATORS = ",;\t|"
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NULL_WORDS = frozenset({"NA", "N/A", "NaN", "nan", "NULL", "<NA>", "\\N"})
"""What R, pandas and databases write for a blank. Each could also be somebody's class."""

# Spreadsheets translate their errors. All but the first few end in ! or ?.
_ERROR = (
    r"(?:#(?:N/[ADB]|NV|I/T|YOK|Н/Д|HIÁNYZIK|NENÍ_K_DISPOZICI|GETTING_DATA|##+)"
    r"|#[¡¿]?[A-ZÀ-ÝĀ-žА-Я][A-ZÀ-ÝĀ-žА-Я_./0]+[!?]|Err:\d{3})\Z"
)
# A spreadsheet would run these cells, or take them for errors. One more apostrophe is added in
# writing and taken off in reading, so a name that starts with its own also comes back unchanged.
FORMULA = re.compile(rf"'*(?:[=+\-@\t\r\n]|{_ERROR})")
_FORCED_TEXT = re.compile(r'="([^"]*)"')  # how people keep Excel from reading 007 as 7
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_MOST_EMPTY_CELLS, _EMPTY_FOR_EACH_FILLED = 2_200_000, 100


def read_text(path: Path, advice: str) -> str:
    """Read a user's text file, with its line ends as they are, since a name may hold one.

    Args:
        path: A file in UTF-8, with or without a byte-order mark.
        advice: What to tell the owner of a file in another encoding.

    Returns:
        The file's text.
    """
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise UldaError(f"{path} is larger than the limit of {MAX_TABLE_BYTES:,} bytes.")
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UldaError(f"{path} is not UTF-8 text. {advice}") from error
    if "\0" in text:
        raise UldaError(f"{path} is not UTF-8 text. {advice}")
    return text


def split_cells(path: Path, lines: list[str], start: int) -> tuple[str, list[list[str]]]:
    """The separator, and the rows from the header at `start` on, each as wide as it."""
    rows: list[list[str]] = []
    try:
        sniffer = csv.Sniffer()
        sniffer.preferred = ["\t", ";", ","]  # a heading is likeliest to hold a comma
        separator = sniffer.sniff(lines[start].strip("\r\n"), SEPARATORS).delimiter
        for cells in _parse("".join(lines[start:]), separator):
            rows.append(cells)
    except csv.Error as error:
        raise UldaError(f"{path}, row {start + len(rows) + 1}: {error}.") from error
    header, *body = rows
    numbered = (len(cells) == len(header) + 1 and cells[0].isdecimal() for cells in body if cells)
    if lines[start].startswith('"') and any(body) and all(numbered):
        header.insert(0, "")  # R's write.table gives its row numbers no heading
    headed = len(header)
    for number, cells in enumerate(rows, start + 1):
        while cells and not cells[-1].strip():
            cells.pop()
        if len(cells) > headed:
            raise UldaError(
                f"{path}, row {number}: it has more cells than the header; put quotes around the "
                "label."
            )
    width = max(map(len, rows))
    advice = f"Its header has {width:,} columns. Delete those that its rows do not use."
    check_filled(path, width * len(rows), sum(map(len, rows)), advice)
    for cells in rows:
        cells += [""] * (width - len(cells))
    return separator, rows


def check_filled(path: Path, cells: int, filled: int, advice: str) -> None:
    """Refuse a table that is nearly all empty cells, before room is made for them."""
    if cells > _MOST_EMPTY_CELLS + _EMPTY_FOR_EACH_FILLED * filled:
        raise UldaError(
            f"{path} spans {cells:,} cells and fills {filled:,}, which is past the limit. {advice}"
        )


def quoted_cells(text: str, separator: str) -> list[set[int]]:
    """For each row, the positions of the cells in quotes, by which R tells text from a blank."""
    rows = _parse(text, separator, mark="\0")
    return [{at for at, cell in enumerate(cells) if cell.startswith("\0")} for cells in rows]


def _parse(text: str, separator: str, mark: str = "") -> Iterable[list[str]]:
    if '"' in text:  # spaces outside a quoted cell would make its quotes part of the text
        inside = rf"[^{separator}\r\n]"
        quoted = rf'(?<!{inside}) *+"((?:[^"]++|"")*+)" *+(?!{inside})'
        text = re.sub(quoted, rf'"{mark}\1"', text)
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)


def is_number(text: str) -> bool:
    """Tell whether a spreadsheet would read a cell as a number."""
    return _NUMBER.fullmatch(text) is not None


def is_minus_one(text: str) -> bool:
    """What TFDS, Hugging Face and scikit-learn write for no label."""
    return text.startswith("-1") and re.fullmatch(r"-1([.,]0+)?", text) is not None


def guard(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula.

    Args:
        text: What the cell should say.

    Returns:
        The cell to write, with an apostrophe in front where it needs one.
    """
    return f"'{text}" if FORMULA.match(text) and not is_number(text) else text


def unguard(cell: str) -> str:
    """Undo `guard`."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def cell_text(cell: str) -> str:
    """What a cell says, without spaces around it. An error such as `#N/A` says nothing."""
    cell = cell.strip()
    if not cell.startswith(("'", "#", "=", "Err:")):
        return cell
    if forced := _FORCED_TEXT.fullmatch(cell):
        return forced[1]
    return "" if re.match(_ERROR, cell) else unguard(cell)


def format_row(cells: Sequence[str], separator: str = ",") -> str:
    """One line of a table, from cells that are guarded already. In quotes, NA is plainly text."""
    line, plain = io.StringIO(), NULL_WORDS.isdisjoint(cells) and "-1" not in cells
    writer = csv.writer(
        line, delimiter=separator, quoting=csv.QUOTE_MINIMAL if plain else csv.QUOTE_ALL
    )
    writer.writerow(cells)
    return line.getvalue()


def format_table(rows: Iterable[Iterable[object]]) -> str:
    """A table in which no spreadsheet finds a formula."""
    return "".join(format_row([guard(str(cell)) for cell in row]) for row in rows)


def encode_table(text: str) -> bytes:
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # or Excel garbles accents


def write_lines(path: Path, text: str) -> bytes:
    """Write a table whole or not at all, and never over a workbook. Returns the file's content."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise UldaError(f"Cannot write {path}: tables are written as CSV. Name it {path.stem}.csv.")
    content = encode_table(text)
    with atomic(path) as draft:
        draft.write_bytes(content)
    return content
