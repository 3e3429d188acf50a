"""Reading a label table's rows, and writing plain tables."""

import io
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.labels.columns import NO_ANSWER, YES_OR_NO, Columns, find_columns, header_line, plain
from ulda_jax.labels.sheets import guard, read_text, split_cells, unguard, write_cells

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))  # spaces of no width


class Row(NamedTuple):
    number: int  # as a spreadsheet counts them
    path: str
    label: str
    tags: dict[str, bool]  # those that are answered
    audit: bool
    skipped: bool
    cells: dict[str, str]  # the other columns
    typed: str  # the path with any spaces around it and backslashes, which a name may really have


def tidy_label(text: str) -> str:
    """One spelling for labels that look the same."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


@dataclass
class Table:
    """A label table's cells as they are in the file, and what its columns mean."""

    source: Path
    title: str  # the lines above the header
    separator: str
    header: list[str]
    body: list[list[str]]
    columns: Columns

    @classmethod
    def read(cls, path: Path) -> "Table":
        lines = io.StringIO(read_text(path, "Save it as CSV UTF-8."), newline="").readlines()
        start = header_line(path, lines)
        separator, (header, *body) = split_cells(path, lines, start)
        columns = find_columns(path, header, body)
        title = "".join(line.rstrip("\r\n") + "\n" for line in lines[:start])
        return cls(path, title, separator, header, body, columns)

    def rows(self) -> Iterator[tuple[list[str], Row]]:
        """The cells of each row that names an image, and what they say."""
        heading = plain(self.header[self.columns.path])
        for number, cells in enumerate(self.body, self.title.count("\n") + 2):
            # Tables that were joined repeat their header.
            name = cells[self.columns.path].lstrip("\ufeff")
            if len(name) < 30 and plain(name) == heading:
                continue
            row = self._row(number, cells)
            if row.path:
                yield cells, row
            elif answer := row.label or next(iter(row.tags), ""):
                raise UldaError(f"{self.source}, row {number}: the label '{answer}' has no path.")

    def _row(self, number: int, cells: list[str]) -> Row:
        columns = self.columns

        def text(column: int | None) -> str:
            return "" if column is None else unguard(cells[column].strip())

        def answer(column: int | None) -> bool | None:
            if column is None or (cell := text(column)).casefold() in NO_ANSWER:
                return None
            if cell.casefold() not in YES_OR_NO:
                raise UldaError(
                    f"{self.source}, row {number}: the column {self.header[column].strip()} takes "
                    f"yes, no or nothing, not '{cell}'."
                )
            return YES_OR_NO[cell.casefold()]

        return Row(
            number,
            text(columns.path).replace("\\", "/"),
            tidy_label(text(columns.label)),
            {tag: said for tag, at in columns.tags.items() if (said := answer(at)) is not None},
            bool(answer(columns.audit)),
            bool(answer(columns.skipped)),
            {heading: text(column) for heading, column in columns.others.items()},
            unguard(cells[columns.path]),
        )


def read_table(path: Path) -> list[Row]:
    """The rows that name an image. Those not labelled yet have an empty label."""
    return [row for _, row in Table.read(path).rows()]


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_cells(path, ([guard(str(cell)) for cell in row] for row in chain([header], rows)))
