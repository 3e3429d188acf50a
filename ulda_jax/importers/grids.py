"""A table's file, of text or a workbook, as a header and rows of cells."""

import io
import re
from pathlib import Path
from typing import NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.headings import LINES_ABOVE_HEADER, header_row, is_file_name, label_fit
from ulda_jax.importers.sheets import SEPARATORS, read_text, split_cells
from ulda_jax.importers.workbooks import is_workbook, read_sheets


class Grid(NamedTuple):
    """The cells of a table, before anything is known of their meaning."""

    title: str  # the lines above the header
    separator: str
    header: list[str]
    body: list[list[str]]
    text: str = ""  # from the header on, if the file is text


def read_grid(path: Path, label_column: str = "") -> Grid:
    """Read the cells of a CSV or TSV file, or of a workbook."""
    if is_workbook(path):
        return _workbook_grid(path, label_column)
    text = read_text(path, "Save it as CSV UTF-8, or as a workbook (.xlsx).")
    if re.match(r'\s*(\[\s*)?\{\s*"|\s*<[?!a-z]', text):
        raise UldaError(f"{path} is JSON, XML or a web page, and no table. Export it as CSV.")
    lines = io.StringIO(text, newline="").readlines()
    rough = [re.split(f"[{SEPARATORS}]", line) for line in lines[:LINES_ABOVE_HEADER]]
    if (start := header_row(rough, label_column)) is None:
        raise _no_header(path)
    separator, (header, *body) = split_cells(path, lines, start)
    title = "".join(line.rstrip("\r\n") + "\n" for line in lines[:start])
    return Grid(title, separator, header, body, "".join(lines[start:]))


def _workbook_grid(path: Path, label_column: str) -> Grid:
    grids = {}
    for name, rows in read_sheets(path).items():
        if (start := header_row(rows[:LINES_ABOVE_HEADER], label_column)) is not None:
            title = "".join(" ".join(" ".join(cells).split()) + "\n" for cells in rows[:start])
            grids[name] = Grid(title, ",", rows[start], rows[start + 1 :])
    if not grids:
        raise _no_header(path)

    def promise(grid: Grid) -> tuple[bool, bool]:
        """Other sheets hold notes, lists of classes and counts."""
        cells = (cell.strip() for row in grid.body[:LINES_ABOVE_HEADER] for cell in row)
        labelled = (label_fit(x) or x.strip() == label_column != "" for x in grid.header)
        return any(map(is_file_name, cells)), any(labelled)

    best = max(map(promise, grids.values()))
    first, *others = (name for name, grid in grids.items() if promise(grid) == best)
    if others:
        raise UldaError(
            f"{path} has tables on several sheets: {', '.join([first, *others])}. Hide all but "
            "one, or save each as a file of its own."
        )
    return grids[first]


def _no_header(path: Path) -> UldaError:
    return UldaError(
        f"{path} has no header row. Above the first image, name the columns, such as path and "
        "label, with commas, semicolons or tabs between them."
    )
