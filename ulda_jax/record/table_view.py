"""The table as a view of what stands, written back with all that its owner keeps in it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.cells import AUDIT, LABEL, SKIPPED, TAG, Cells
from ulda_jax.importers.columns import Columns
from ulda_jax.importers.headings import EVENT, KEY
from ulda_jax.importers.row_paths import joined_path
from ulda_jax.importers.sheets import format_row, guard
from ulda_jax.importers.tables import Table
from ulda_jax.record.events import Event
from ulda_jax.record.merge import SavedRow
from ulda_jax.record.stamps import stamp
from ulda_jax.record.standing import Standing

_VERSION = "\0"  # stands for it in each row, so that a new version need not format them all again


@dataclass(eq=False, slots=True)
class _Line:
    cells: list[str]
    says: Cells | None = None  # None for a line that names no image
    event: str = ""
    text: str = ""  # as it was last formatted


class TableView:
    """It has `changed` if it says what its file does not, and `moved` if only its paths differ."""

    def __init__(self, table: Table | None = None, rows: Iterable[SavedRow] = ()) -> None:
        columns = Columns(0, 1, {}, None, None, {})
        self._table = table or Table(Path("The table"), "", ",", ["path", LABEL], [], columns)
        self._order = {id(cells): _Line(cells) for cells in self._table.body}
        self._lines: dict[str, list[_Line]] = {}
        self._shown, self.changed, self.moved = Standing(), False, False
        for name, statement, named in rows:
            line = self._order[id(statement.line)]
            line.says, line.event = statement.cells, named.event if named else ""
            self._lines.setdefault(name, []).append(line)

    def own_columns(self, headings: Iterable[str]) -> dict[str, list[tuple[str, str]]]:
        """For each heading, the cell of each image's row."""
        lines = [(name, line.cells) for name, some in self._lines.items() for line in some]
        others = self._table.columns.others
        return {h: [(name, cells[others[h]]) for name, cells in lines] for h in headings}

    def check_takes(self, tags: Sequence[str]) -> None:
        table = self._table
        if tags and table.columns.label is not None and table.header != ["path", LABEL]:
            raise UldaError(f"{table.source} is a table of classes, so it takes no tag.")
        if taken := [tag for tag in tags if tag in table.columns.others]:
            raise UldaError(f"The table already has a column named '{taken[0]}'.")

    def show(
        self, standing: Standing, digest_of: Callable[[Event], str], names: Callable[[str], str]
    ) -> None:
        """Bring the rows up to date. `names` gives the image that a path in the table means."""
        if standing is (before := self._shown):
            return
        self._shown = standing
        self._show_tags(standing.tags)
        differing = [
            name for name, rows in standing.rows.items() if before.rows.get(name) is not rows
        ]
        differing += (before.rows if before.version else self._lines).keys() - standing.rows.keys()
        # A picture that has been renamed takes its row, and the notes in it, along.
        now = {row.event.id: name for name in differing for row in standing.rows.get(name, ())}
        moving = [
            (name, x)
            for name in differing
            for x in self._lines.get(name, ())
            if now.get(x.event, name) != name
        ]
        for name, line in moving:
            self._lines[name].remove(line)
            self._lines.setdefault(now[line.event], []).insert(0, line)
        for name in differing:
            events = [
                row.event for row in standing.rows.get(name, ()) if row.event.cells is not None
            ]
            for line, event in self._pair(name, events):
                if event:
                    self._show(line, name, event, digest_of(event), names)
                else:
                    self._clear(line, name)

    def render(self, version: str) -> str:
        table = self._table
        for line in self._order.values():
            line.text = line.text or format_row(line.cells, table.separator)
        head = table.title.replace("\n", "\r\n") + format_row(table.header, table.separator)
        return head + "".join([line.text for line in self._order.values()]).replace(
            _VERSION, version
        )

    def _pair(self, name: str, events: list[Event]) -> list[tuple[_Line, Event | None]]:
        """Each event keeps its line, or takes a spare one. Lines beyond those hold notes, or go."""
        lines = self._lines.setdefault(name, [])
        if len(lines) == len(events) == 1:
            return [(lines[0], events[0])]
        spare, pairs = list(lines), list[tuple[_Line, Event | None]]()
        for event in sorted(events, key=lambda x: all(line.event != x.id for line in lines)):
            if not spare:
                spare.append(line := _Line([""] * len(self._table.header), {}))
                self._order[id(line.cells)] = line
                lines.append(line)
            spare.remove(
                line := min(spare, key=lambda x: (x.event != event.id, x.says != event.cells))
            )
            pairs.append((line, event))
        return pairs + [
            (line, events[0] if events and self._has_notes(line) else None) for line in spare
        ]

    def _show(
        self, line: _Line, name: str, event: Event, digest: str, names: Callable[[str], str]
    ) -> None:
        """Only the cells that differ are changed, so the owner's spelling of the others stays."""
        table, cells = self._table, event.cells or {}
        path = joined_path(line.cells, (*table.columns.folders, table.columns.path))
        if path != name and (not path or names(path) != name):
            table.set_path(line.cells, name)
            self.moved = True
            path = joined_path(line.cells, (*table.columns.folders, table.columns.path))
        self.changed |= line.event != event.id or line.says != cells
        self._write(line, cells)
        if (event.origin == AUDIT) != (
            table.columns.audit is not None and bool(line.cells[table.columns.audit].strip())
        ):
            line.cells[self._position(AUDIT)] = "yes" * (event.origin == AUDIT)
        line.cells[self._position(EVENT)] = str(stamp(event, _VERSION, digest, path))
        line.event = event.id

    def _clear(self, line: _Line, name: str) -> None:
        if not (line.event or line.says):  # the owner's list of images to label
            return
        self.changed = True
        if self._has_notes(line):
            self._write(line, {})
            line.cells[self._position(EVENT)], line.event = "", ""
            if self._table.columns.audit is not None:
                line.cells[self._table.columns.audit] = ""
        else:
            self._lines[name].remove(line)
            del self._order[id(line.cells)]

    def _write(self, line: _Line, cells: Cells) -> None:
        before, tags = line.says or {}, self._table.columns.tags
        for column in {**before, **cells} if before != cells else ():
            gone = column.startswith(TAG) and column.removeprefix(TAG) not in tags
            if not gone and cells.get(column) != before.get(column):
                line.cells[self._position(column)] = guard(cells.get(column, ""))
        line.says, line.text = cells, ""

    def _show_tags(self, tags: Sequence[str]) -> None:
        table = self._table
        for tag in [tag for tag in table.columns.tags if tag not in tags]:
            self._drop_column(table.columns.tags[tag])
        if tags and table.columns.label is not None:
            self._drop_column(table.columns.label)  # which no class has been given in
        for tag in (tag for tag in tags if tag not in table.columns.tags):
            table.columns.tags[tag] = self._add_column(tag)
        if not tags:
            self._position(LABEL)

    def _has_notes(self, line: _Line) -> bool:
        others = self._table.columns.others.items()
        folders = self._table.columns.folders
        return any(
            line.cells[at].strip()
            for h, at in others
            if h not in (KEY, EVENT) and at not in folders
        )

    def _position(self, column: str) -> int:
        """Our own columns are added as they are needed."""
        table = self._table
        if column.startswith(TAG):
            return table.columns.tags[column.removeprefix(TAG)]
        if column == EVENT and EVENT not in table.columns.others:
            table.columns.others[EVENT] = self._add_column(EVENT)
        elif column in (LABEL, AUDIT, SKIPPED) and getattr(table.columns, column) is None:
            table.columns = table.columns._replace(**{column: self._add_column(column)})  # type: ignore[arg-type]
        return table.columns.others[EVENT] if column == EVENT else getattr(table.columns, column)

    def _drop_column(self, at: int) -> None:
        table = self._table
        del table.header[at]
        for line in self._order.values():
            del line.cells[at]
            line.text = ""
        label = None if table.columns.label == at else table.columns.label
        table.columns, self.changed = table.columns._replace(label=label).without(at), True

    def _add_column(self, heading: str) -> int:
        self._table.header.append(guard(heading))
        for line in self._order.values():
            line.cells.append("")
            line.text = ""
        self.changed = True
        return len(self._table.header) - 1
