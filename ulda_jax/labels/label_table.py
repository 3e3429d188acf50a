"""Editing a label table, and writing it back with all that its owner keeps in it."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax.labels.answers import Answers, gather_answers
from ulda_jax.labels.columns import AUDIT, SKIPPED, Columns, check_tag_name
from ulda_jax.labels.names import ImageIndex
from ulda_jax.labels.sheets import guard, write_cells
from ulda_jax.labels.tables import Row, Table, tidy_label

_ANSWERS = {True: "yes", False: "no", None: ""}


class LabelTable:
    """Given the images, a row that names one of them goes by that image's name."""

    def __init__(self, table: Table, images: ImageIndex | None = None) -> None:
        self._table = table
        self._names: dict[str, str] = {}  # by the path as typed
        self._cells: dict[str, list[list[str]]] = defaultdict(list)  # an image's rows, by its name
        for cells, row in table.rows():
            try:
                found = images.find(row.typed, table.source) if images else None
            except UldaError as error:
                raise UldaError(f"{table.source}, row {row.number}: {error}") from error
            name = images.entries[found].name if images and found is not None else row.path
            self._names[row.typed] = name
            self._cells[name].append(cells)

    @classmethod
    def read(cls, path: Path, images: ImageIndex | None = None) -> "LabelTable":
        return cls(Table.read(path), images)

    @classmethod
    def new(cls, tags: Sequence[str] = ()) -> "LabelTable":
        """An empty table of classes, or one of `tags`."""
        columns = Columns(0, None if tags else 1, {}, None, None, {})
        table = cls(Table(Path(), "", ",", ["path"] if tags else ["path", "label"], [], columns))
        for tag in tags:
            table.add_tag(tag)
        return table

    def copy(self) -> "LabelTable":
        twin, table = copy.copy(self), self._table
        body = {id(cells): list(cells) for cells in table.body}
        twin._table = replace(
            table,
            header=list(table.header),
            body=list(body.values()),
            columns=copy.deepcopy(table.columns),
        )
        twin._names = dict(self._names)
        twin._cells = defaultdict(list)
        for name, rows in self._cells.items():
            twin._cells[name] = [body[id(cells)] for cells in rows]
        return twin

    def answers(self, path: Path, images: ImageIndex) -> Answers:
        """What `read_answers` would find once this is written at `path`."""
        return gather_answers([replace(self._table, source=path)], images)

    @property
    def tags(self) -> list[str]:
        return list(self._table.columns.tags)

    @property
    def rows(self) -> list[Row]:
        return [row._replace(path=self._names[row.typed]) for _, row in self._table.rows()]

    def set(
        self,
        path: str,
        *,
        label: str | None = None,
        tags: Mapping[str, bool | None] | None = None,
        audit: bool | None = None,
        skipped: bool | None = None,
        cells: Mapping[str, str] | None = None,
    ) -> None:
        """Change what is given in every row of that image, adding the row or columns it lacks."""
        table = self._table
        changes = {self.add_tag(tag): _ANSWERS[answer] for tag, answer in (tags or {}).items()}
        if label is not None and table.columns.label is not None:
            changes[table.columns.label] = tidy_label(label)
        elif label:
            raise UldaError(f"{table.source} is a table of tags, so it takes no class.")
        for heading, marked in ((AUDIT, audit), (SKIPPED, skipped)):
            if marked and getattr(table.columns, heading) is None:
                table.columns = table.columns._replace(**{heading: self._add_column(heading)})  # type: ignore[arg-type]
            if marked is not None and (column := getattr(table.columns, heading)) is not None:
                changes[column] = "yes" if marked else ""
        for heading, text in (cells or {}).items():
            if text and heading not in table.columns.others:
                table.columns.others[heading] = self._add_column(heading)
            if heading in table.columns.others:
                changes[table.columns.others[heading]] = text
        if not self._cells[path]:
            table.body.append([""] * len(table.header))
            self._cells[path].append(table.body[-1])
            self._names[path] = changes[table.columns.path] = path
        for row in self._cells[path]:
            for column, text in changes.items():
                row[column] = guard(text)

    def remove(self, path: str) -> None:
        gone = set(map(id, self._cells.pop(path, [])))
        self._table.body = [cells for cells in self._table.body if id(cells) not in gone]

    def add_tag(self, tag: str) -> int:
        """The tag's column, which is added if it is new."""
        columns = self._table.columns
        if columns.label is not None:
            raise UldaError(f"{self._table.source} is a table of classes, so it takes no tag.")
        if tag not in columns.tags:
            self._check_new_tag(tag)
            columns.tags[tag] = self._add_column(tag)
        return columns.tags[tag]

    def remove_tag(self, tag: str) -> None:
        table, gone = self._table, self._table.columns.tags[tag]
        for cells in (table.header, *table.body):
            del cells[gone]
        table.columns = table.columns.without(gone)

    def rename(self, old: str, new: str) -> None:
        """Rename a tag or a class. Giving a class another's name merges the two."""
        table = self._table
        if old in table.columns.tags and new != old:
            self._check_new_tag(new)
            table.header[table.columns.tags[old]] = guard(new)
            tags = {new if tag == old else tag: at for tag, at in table.columns.tags.items()}
            table.columns = table.columns._replace(tags=tags)
        for cells, row in table.rows():
            if table.columns.label is not None and row.label == old:
                cells[table.columns.label] = guard(tidy_label(new))

    def write(self, path: Path) -> None:
        table = self._table
        write_cells(path, [table.header, *table.body], table.separator, table.title)

    def _check_new_tag(self, tag: str) -> None:
        check_tag_name(tag)
        if tag in self._table.columns.tags or tag in self._table.columns.others:
            raise UldaError(f"The table already has a column named '{tag}'.")

    def _add_column(self, heading: str) -> int:
        self._table.header.append(guard(heading))
        for cells in self._table.body:
            cells.append("")
        return len(self._table.header) - 1
