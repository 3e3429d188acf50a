"""The table as a view of the history, written back with all that its owner keeps in it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import atomic
from ulda_jax.labels.columns import Columns
from ulda_jax.labels.headings import EVENT, check_tag_name
from ulda_jax.labels.history import AUDIT, KEY, LABEL, SKIPPED, TAG, Cells, Event, Key
from ulda_jax.labels.sheets import guard, write_cells
from ulda_jax.labels.tables import Row, Table

_KEYS = frozenset("123456789")  # a column `key` that holds anything else is the owner's


def yes_or_no(answer: bool) -> str:
    return "yes" if answer else "no"


def cells_of(row: Row) -> Cells:
    key = row.cells.get(KEY, "")
    cells = {LABEL: row.label, SKIPPED: "yes" * row.skipped, KEY: key * (key in _KEYS)}
    tags = {TAG + tag: yes_or_no(answer) for tag, answer in row.tags.items()}
    return {column: text for column, text in (cells | tags).items() if text}


class LabelTable:
    """A table's cells, with the `rows` of each image as they were read."""

    def __init__(self, table: Table, rows: Iterable[tuple[Key, list[str], Row]] = ()) -> None:
        self._table = table
        self.changed = False
        self._rows: dict[Key, list[tuple[list[str], Cells]]] = {}
        for key, line, row in rows:
            named = {EVENT: row.cells.get(EVENT, ""), AUDIT: "yes" * row.audit}
            self._rows.setdefault(key, []).append((line, {**cells_of(row), **named}))

    @classmethod
    def new(cls, tags: Sequence[str] = ()) -> "LabelTable":
        """An empty table of classes, or one of `tags`."""
        columns = Columns(0, 1, {}, None, None, {})
        table = cls(Table(Path("The table"), "", ",", ["path", LABEL], [], columns))
        for tag in tags:
            table.add_tag(tag)
        return table

    @property
    def tags(self) -> list[str]:
        return list(self._table.columns.tags)

    def show(self, key: Key, event: Event) -> None:
        """Have an image's row say what `event` does. One that holds notes is only emptied."""
        if event.cells is not None:
            self.set(key, {**event.cells, EVENT: event.id})
        elif any(self._has_notes(line) for line, _ in self._rows.get(key, [])):
            self.set(key, {AUDIT: "", EVENT: event.id})
        elif gone := {id(line) for line, _ in self._rows.pop(key, [])}:
            self._table.body = [line for line in self._table.body if id(line) not in gone]
            self.changed = True

    def set(self, key: Key, cells: Cells) -> None:
        """Change only the cells that differ, so that the owner's spelling of the others stays."""
        wanted = {**cells, AUDIT: cells.get(AUDIT, "yes" * key.audit)}
        if key not in self._rows:
            self._table.body.append(line := [""] * len(self._table.header))
            self._table.set_path(line, key.path)
            self._rows[key], self.changed = [(line, {})], True
        for line, before in self._rows[key]:
            for column in {**before, **wanted}:
                if (text := wanted.get(column, "")) != before.get(column, ""):
                    at = self._position(column)
                    line[at] = line[at] if column == KEY and len(line[at]) > 1 else guard(text)
                    self.changed = True
        self._rows[key] = [(line, wanted) for line, _ in self._rows[key]]

    def add_tag(self, tag: str) -> int:
        """The tag's column, which is added if it is new."""
        if self._table.header == ["path", LABEL] and not any(x[1] for x in self._table.body):
            self._drop_column(1)  # no class has been given, so it may as well be a table of tags
        columns = self._table.columns
        if columns.label is not None:
            raise UldaError(f"{self._table.source} is a table of classes, so it takes no tag.")
        if tag not in columns.tags:
            check_tag_name(tag)
            if tag in columns.others:
                raise UldaError(f"The table already has a column named '{tag}'.")
            columns.tags[tag] = self._add_column(tag)
        return columns.tags[tag]

    def remove_tag(self, tag: str) -> None:
        self._drop_column(self._table.columns.tags[tag])

    def move_tag(self, tag: str, place_of: str) -> None:
        """Swap two tags' columns. A tag's place decides its number key in the app."""
        table, tags = self._table, self._table.columns.tags
        first, second = tags[tag], tags[place_of]
        for line in (table.header, *table.body):
            line[first], line[second] = line[second], line[first]
        swapped = sorted((tags | {tag: second, place_of: first}).items(), key=lambda x: x[1])
        table.columns, self.changed = table.columns._replace(tags=dict(swapped)), True

    def write(self, path: Path) -> bytes:
        """Returns what the file now holds."""
        table = self._table
        with atomic(path) as draft:
            write_cells(draft, [table.header, *table.body], table.separator, table.title)
            content = draft.read_bytes()
        self.changed = False
        return content

    def _has_notes(self, line: list[str]) -> bool:
        others = self._table.columns.others.items()
        return any(line[at].strip() for name, at in others if name not in (KEY, EVENT))

    def _position(self, column: str) -> int:
        table = self._table
        if column.startswith(TAG):
            return self.add_tag(column.removeprefix(TAG))
        if column in (KEY, EVENT):
            if column not in table.columns.others:
                table.columns.others[column] = self._add_column(column)
            return table.columns.others[column]
        if (at := getattr(table.columns, column)) is None:
            if column == LABEL:
                raise UldaError(f"{table.source} is a table of tags, so it takes no class.")
            at = self._add_column(column)
            table.columns = table.columns._replace(**{column: at})  # type: ignore[arg-type]
        return at

    def _drop_column(self, at: int) -> None:
        table = self._table
        for line in (table.header, *table.body):
            del line[at]
        label = None if table.columns.label == at else table.columns.label
        table.columns, self.changed = table.columns._replace(label=label).without(at), True

    def _add_column(self, heading: str) -> int:
        self._table.header.append(guard(heading))
        for line in self._table.body:
            line.append("")
        self.changed = True
        return len(self._table.header) - 1
