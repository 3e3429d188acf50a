"""A table's file, of text or a workbook, as a header and rows of cells."""

import csv
import io
import re
from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.importers.headings import LINES_ABOVE_HEADER, header_row, is_file_name, label_fit
from ulda_jax.importers.sheets import SEPARATORS, read_text, split_cells
from ulda_jax.importers.workbook_xml import Cell
from ulda_jax.importers.workbooks import is_workbook, read_sheets


class Grid(NamedTuple):
    """The cells of a table, before anything is known of their meaning."""

    title: str  # the lines above the header
    separator: str
    header: list[str]
    body: list[list[str]]  # each row is as wide as the header
    first_row: int = 2  # the number of the body's first, as a spreadsheet counts them
    text: str = ""  # from the header on, if the file is text
    uncomputed: Sequence[Cell] = ()

    def check_computed(self, path: Path, needed: Container[int]) -> None:
        """A formula with no stored value is an error in the `needed` columns."""
        cells = [cell for cell in self.uncomputed if cell.row >= self.first_row - 1]
        if cells:
            first = min(cells, key=lambda cell: cell.column - 1 not in needed)
            problem = (
                f"In {path}, the formula in {first} has no stored value. Open the workbook in a "
                "spreadsheet, recalculate it and save it."
            )
            if first.column - 1 in needed:
                raise UldaError(problem)
            warn(problem)


def read_grid(path: Path, label_column: str = "", *, of_labels: bool = False) -> Grid:
    """Read a text file or a workbook. A list `of_labels` needs no header."""
    if is_workbook(path):
        grid = _workbook_grid(path, label_column, of_labels)
        if not of_labels:
            grid.check_computed(path, range(len(grid.header)))
        return grid
    text = read_text(path, "Save it as CSV UTF-8, or as a workbook (.xlsx).")
    if re.match(r'\s*(\[\s*)?\{\s*"|\s*<[?!a-z]', text):
        raise UldaError(f"{path} is JSON, XML or a web page, and no table. Export it as CSV.")
    lines = io.StringIO(text, newline="").readlines()
    rough = [re.split(f"[{SEPARATORS}]", line) for line in lines[:LINES_ABOVE_HEADER]]
    start = header_row(rough, label_column)
    # In `a.png 0,2` the comma parts no cells, so that line is no header.
    if start is None or _at_a_space(rough[start][0])[1]:
        if of_labels and (listed := _headless(_list_rows(path, lines))):
            return listed
        raise _no_header(path)
    separator, (header, *body) = split_cells(path, lines, start)
    title = "".join(line.rstrip("\r\n") + "\n" for line in lines[:start])
    return Grid(title, separator, header, body, start + 2, "".join(lines[start:]))


def _list_rows(path: Path, lines: list[str]) -> list[list[str]]:
    """The cells of a list with no header. As in Caffe's, a space may part a path from its class."""
    filled = [at for at, line in enumerate(lines) if line.strip()]
    if not any(_at_a_space(lines[at])[1] for at in filled[:LINES_ABOVE_HEADER]):
        if not filled or not re.search(f"[{SEPARATORS}]", lines[filled[0]]):
            return []
        return [["", ""] for _ in range(filled[0])] + split_cells(path, lines, filled[0])[1]
    rows = list(map(_at_a_space, lines))
    if not is_file_name(rows[filled[0]][0]):  # a header or a comment
        rows[filled[0]] = ["", ""]
    # More numbers than one could be a box, a row of tags or a list of classes.
    several = (re.fullmatch(r"[-\d.]+([\s,;]+[-\d.]+)+", label) for _, label in rows)
    return [] if any(several) else rows


def _at_a_space(line: str) -> list[str]:
    """A path, which may hold spaces itself, and what follows it."""
    line = line.strip()
    for end in re.finditer(r'\.\w{2,5}"? +(?![ ,;|])', line[:5000]):
        if is_file_name(name := line[: end.end()].strip('" ')):
            label = line[end.end() :]
            return [name, next(csv.reader([label]))[0] if label[0] == label[-1] == '"' else label]
    return [line.strip('"'), ""]


def _headless(rows: list[list[str]]) -> Grid | None:
    """With two columns, of which one names files, the other can only be their labels."""
    used = sorted({at for cells in rows for at, cell in enumerate(cells) if cell.strip()})
    first = next((cells for cells in rows if any(cells)), [])
    named = [at for at in used if is_file_name(first[at].strip())]
    if len(used) != 2 or len(named) != 1:
        return None
    header = ["path" if at in named else "label" if at in used else "" for at in range(len(first))]
    return Grid("", ",", header, rows, first_row=1)


def _workbook_grid(path: Path, label_column: str, of_labels: bool) -> Grid:
    sheets, grids = read_sheets(path), {}
    for name, (rows, uncomputed) in sheets.items():
        if (start := header_row(rows[:LINES_ABOVE_HEADER], label_column)) is not None:
            title = "".join(" ".join(" ".join(cells).split()) + "\n" for cells in rows[:start])
            grids[name] = Grid(
                title, ",", rows[start], rows[start + 1 :], start + 2, "", uncomputed
            )
        elif of_labels and (grid := _headless(rows)):
            grids[name] = grid._replace(uncomputed=uncomputed)
    if not grids:
        raise _no_header(path)

    def promise(grid: Grid) -> tuple[bool, bool, bool]:
        """Other sheets hold notes, lists of classes and counts."""
        cells = (cell.strip() for row in grid.body[:LINES_ABOVE_HEADER] for cell in row)
        labelled = (label_fit(x) or x.strip() == label_column != "" for x in grid.header)
        return any(map(is_file_name, cells)), any(labelled), grid.first_row > 1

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
