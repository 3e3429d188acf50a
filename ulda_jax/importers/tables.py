"""Reading a label table's rows, and writing plain tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.images.reports import counted
from ulda_jax.importers.blanks import empty_nulls, empty_placeholders
from ulda_jax.importers.cells import LABEL, SKIPPED, TAG, we_wrote, yes_or_no
from ulda_jax.importers.columns import YES_OR_NO, Columns, find_columns, is_json, is_no_answer
from ulda_jax.importers.grids import Grid, read_grid
from ulda_jax.importers.headings import EVENT, check_tag_name, is_types_row, label_fit, plain
from ulda_jax.importers.label_lists import listed_labels
from ulda_jax.importers.names import ImageIndex
from ulda_jax.importers.row_paths import joined_path
from ulda_jax.importers.sheets import (
    NULL_WORDS,
    cell_text,
    check_filled,
    format_table,
    guard,
    is_minus_one,
    write_lines,
)
from ulda_jax.importers.spellings import merged_spellings, tidy_label

_APP_HEADINGS = {"path", "label", "key", "audit", "skipped"}
_ECOTAXA_STATUS = "object_annotation_status"


class Row(NamedTuple):
    """What one row of a label table says."""

    number: int  # as a spreadsheet counts them
    path: str
    label: str
    tags: dict[str, bool]  # those that are answered
    audit: bool
    skipped: bool
    cells: dict[str, str]  # the other columns
    typed: str  # the path with any spaces around it and backslashes, which a name may really have

    def answer(self) -> dict[str, str]:
        cells = {LABEL: self.label} if self.label else {}
        cells |= {TAG + tag: yes_or_no(said) for tag, said in self.tags.items()}
        return cells or ({SKIPPED: "yes"} if self.skipped else {})


@dataclass
class Table:
    """A label table's cells as they are in the file, and what its columns mean."""

    source: Path
    title: str  # the lines above the header
    separator: str
    header: list[str]
    body: list[list[str]]
    columns: Columns
    first_row: int = 2

    @classmethod
    def read(
        cls, path: Path, images: ImageIndex | None = None, *, label_column: str = ""
    ) -> "Table":
        """Read a label table from CSV, TSV or a workbook."""
        return cls.of(path, read_grid(path, label_column, of_labels=True), images, label_column)

    @classmethod
    def of(
        cls, source: Path, grid: Grid, images: ImageIndex | None, label_column: str = ""
    ) -> "Table":
        try:
            columns = find_columns(source, grid.header, grid.body, images, label_column)
        except UldaError:
            grid.check_computed(source, range(len(grid.header)))
            raise
        passed_over = {at for x, at in columns.others.items() if not label_fit(x)}
        grid.check_computed(source, {*range(len(grid.header))} - passed_over | {*columns.folders})
        table = cls(source, *grid[:4], columns, grid.first_row)
        if columns.label in columns.folders:  # correcting a label must not change the path
            for cells in table.body:
                cells[columns.path] = guard(joined_path(cells, (*columns.folders, columns.path)))
            table.columns = columns._replace(folders=())
        if columns.label is None:
            table._settle_signs()
        else:
            table._settle_blanks(grid, columns.label)
            table._spread_lists(columns.label)
        if guesses := sum(map(table._is_a_guess, table.body)):
            warn(f"{source} has {counted(guesses, 'row')} with the status predicted: no labels.")
        return table

    @property
    def has_origins(self) -> bool:
        """Whether it has the column in which our predictions say whose word each is."""
        columns = [at for heading, at in self.columns.others.items() if plain(heading) == "origin"]
        origins = (cells[at].lstrip() for at in columns for cells in self.body)
        return any(origin.startswith(("model:", "you:", "accepted:")) for origin in origins)

    @cached_property
    def is_ours(self) -> bool:
        """Whether we wrote the table, as its own columns show."""
        return (
            EVENT in self.columns.others
            or {"path", "label"} < set(self.header) <= _APP_HEADINGS
            or self.header[:4] == ["path", "label", "confidence", "note"]
            or self.has_origins
        )

    def rows(self) -> Iterator[tuple[list[str], Row]]:
        """The cells of each row that names an image, and what they say."""
        # Tables that were joined repeat their header, and people add a line of sums.
        no_images = {plain(self.header[self.columns.path]), "total", "grandtotal", "```"} - {""}
        for number, cells in enumerate(self.body, self.first_row):
            name = cells[self.columns.path]
            if len(name) < 40 and plain(name) in no_images:
                continue
            if name.lstrip().startswith("[") and is_types_row(cells):
                continue
            row = self._row(number, cells)
            if row.path:
                yield cells, row
            elif answer := row.label or next(iter(row.tags), ""):
                raise UldaError(f"{self.source}, row {number}: the label '{answer}' has no path.")

    def set_path(self, cells: list[str], name: str) -> None:
        """Make a row name an image, in the table's own columns."""
        folders = self.columns.folders
        parts = name.rsplit("/", len(folders))
        if any(part != part.strip() or "\\" in part for part in parts):
            parts = [name]  # only the name's cell is read as typed
        parts = [""] * (len(folders) + 1 - len(parts)) + parts
        for column, part in zip((*folders, self.columns.path), parts, strict=True):
            cells[column] = guard(part)

    def _settle_blanks(self, grid: Grid, label: int) -> None:
        """The blanks are emptied, so that they stay blanks once the table is ours."""
        event, origin = map(self.columns.others.get, (EVENT, "origin"))
        texts = [cell_text(cells[label]) for cells in self.body]
        stamps = [cells[event].strip() if event is not None else "" for cells in self.body]
        written = {text for text, stamp in zip(texts, stamps, strict=True) if we_wrote(text, stamp)}
        if origin is not None:
            written |= {cells[origin].partition(": ")[2] for cells in self.body}
        elif event is None and self.is_ours:
            written = set(texts)
        known = {
            n for n, x in enumerate(stamps) if texts[n] in written or x not in ("", *NULL_WORDS)
        }
        empty_placeholders(self.source, grid, label, written)
        doubtful = empty_nulls(grid, label, known)
        if not doubtful or self.is_ours:
            return
        word = self.body[doubtful[0]][label].strip()
        where = f"{self.source}, row {self.first_row + doubtful[0]}"
        if all(cells[label].strip() for cells in self.body if cells[self.columns.path].strip()):
            raise UldaError(
                f"{where}: is {word} a class, or not labelled yet? If it is a class, put it in "
                f'quotes, as "{word}", or save the table as a workbook. If not, empty those cells.'
            )
        warn(f"{where}: {word} is taken as a class, since rows with no label are empty there.")

    def _settle_signs(self) -> None:
        """Tags that have only 1 and -1, as CelebA's, have -1 for no."""
        tags = self.columns.tags.values()
        said = {cell_text(cells[at]) for cells in self.body for at in tags}
        answers = {x.removesuffix(".0") for x in said if x.casefold() in YES_OR_NO}
        if answers == {"1"} and EVENT not in self.columns.others:
            for cells in self.body:
                for at in (at for at in tags if is_minus_one(cell_text(cells[at]))):
                    cells[at] = "0"

    def _spread_lists(self, label: int) -> None:
        """Cells that list several labels become a column of yes and no for each."""
        if self.is_ours:
            return
        named = (x for x in self.body if x[self.columns.path].strip() and x != self.header)
        rows = [(x, text) for x in named if (text := tidy_label(cell_text(x[label])))]
        if any(is_json(text) for _, text in rows) or _ECOTAXA_STATUS in self.columns.others:
            return
        lists = listed_labels(self.source, self.header[label], dict.fromkeys(x for _, x in rows))
        if not lists:
            return
        spelling = merged_spellings(tag for some in lists.values() for tag in some)
        tags = sorted(set(spelling.values()))
        for tag in tags:
            check_tag_name(tag, self.header)
        filled = sum(len(lists[text]) for _, text in rows)
        check_filled(self.source, len(tags) * len(self.body), filled, "It lists too many tags.")
        said = {id(cells): {spelling[tag] for tag in lists[text]} for cells, text in rows}
        for cells in self.body:
            del cells[label]
            cells += (yes_or_no(x in said[id(cells)]) if id(cells) in said else "" for x in tags)
        warn(f"In {self.source}, {self.header.pop(label)} lists several labels, so they are tags.")
        places = {tag: at for at, tag in enumerate(tags, len(self.header))}
        self.header += map(guard, tags)
        self.columns = self.columns._replace(label=None).without(label)._replace(tags=places)

    def _is_a_guess(self, cells: list[str]) -> bool:
        """EcoTaxa exports its own predictions in the column of the labels."""
        others = self.columns.others
        if _ECOTAXA_STATUS not in others or (EVENT in others and cells[others[EVENT]].strip()):
            return False
        return cells[others[_ECOTAXA_STATUS]].strip().casefold() == "predicted"

    def _label(self, number: int, cells: list[str]) -> str:
        if self.columns.label is None or self._is_a_guess(cells):
            return ""
        label = tidy_label(cell_text(cells[self.columns.label]))
        if not is_json(label) or self.is_ours:
            return label
        if label.strip("[]{} "):
            raise UldaError(
                f"{self.source}, row {number}: {self.header[self.columns.label].strip()} holds "
                f"JSON, such as regions or several labels, and no class: {label[:40]}. Give one "
                "class in a column (--label_column), or each a column of yes and no."
            )
        cells[self.columns.label] = ""
        return ""

    def _row(self, number: int, cells: list[str]) -> Row:
        columns = self.columns

        def answer(column: int | None) -> bool | None:
            if column is None or is_no_answer(cell := cell_text(cells[column])):
                return None
            if cell.casefold() not in YES_OR_NO:
                raise UldaError(
                    f"{self.source}, row {number}: the column {self.header[column].strip()} takes "
                    f"yes, no or nothing, not '{cell}'."
                )
            return YES_OR_NO[cell.casefold()]

        typed = joined_path(cells, (*columns.folders, columns.path))
        path = typed if columns.folders else cell_text(cells[columns.path])
        return Row(
            number,
            path.strip(" ").replace("\\", "/"),
            self._label(number, cells),
            {tag: said for tag, at in columns.tags.items() if (said := answer(at)) is not None},
            bool(answer(columns.audit)),
            bool(answer(columns.skipped)),
            {heading: cell_text(cells[column]) for heading, column in columns.others.items()},
            typed,
        )


def read_table(
    path: Path, images: ImageIndex | None = None, *, label_column: str = ""
) -> list[Row]:
    """Read the rows of a label table that name an image.

    Args:
        path: A CSV or TSV file, or a workbook.
        images: The images that it speaks of, by which the column of paths is found.
        label_column: The heading of the labels, where it is not plain which they are.

    Returns:
        The rows. Those not labelled yet have an empty label.
    """
    return [row for _, row in Table.read(path, images, label_column=label_column).rows()]


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file in which no spreadsheet finds a formula.

    Args:
        path: The file.
        header: The headings.
        rows: Each row's values, which are written as `str` gives them.
    """
    write_lines(path, format_table(chain([header], rows)))
