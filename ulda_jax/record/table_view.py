"""The table as a view of what stands, written back with all that its owner keeps in it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ulda_jax.importers.cells import AUDIT, LABEL, TAG, Cells
from ulda_jax.importers.columns import YES_OR_NO, Columns
from ulda_jax.importers.headings import EVENT
from ulda_jax.importers.row_paths import joined_path
from ulda_jax.importers.sheets import cell_text, format_row, guard
from ulda_jax.importers.tables import Table
from ulda_jax.record.events import Event, Picture
from ulda_jax.record.merge import SavedRow
from ulda_jax.record.stamps import stamp
from ulda_jax.record.standing import Standing
from ulda_jax.record.table_columns import has_notes, position, set_tags

VERSION = "\0"  # stands for it in each line, so that a new version need not format them all again


@dataclass(eq=False, slots=True)
class Line:
    cells: list[str]
    name: str = ""  # of its picture, if it names one
    says: Cells | None = None
    event: str = ""
    text: str = ""  # formatted, without its end. Empty once the cells have changed


class TableView:
    """It has `changed` if it says what its file does not, and `moved` if only its paths differ."""

    def __init__(self, table: Table | None = None, rows: Iterable[SavedRow] = ()) -> None:
        columns = Columns(0, 1, {}, None, None, {})
        self.table = table or Table(Path("The table"), "", ",", ["path", LABEL], [], columns)
        self.lines: list[Line] = []
        self.changed, self.moved = False, False
        self._by_name: dict[str, list[Line]] = {}
        self._shown = Standing()
        self._unchecked: list[str] = []  # the pictures whose lines may not be as `_shown` says
        self.replace_lines(list(map(Line, self.table.body)), (), rows)

    def replace_lines(
        self, lines: list[Line], gone: Iterable[Line], rows: Iterable[SavedRow]
    ) -> None:
        """Take the lines of the file as it was saved. `rows` are what the new ones say."""
        for line in gone:
            if line.name:
                self._by_name[line.name].remove(line)
                self._unchecked.append(line.name)
        new = {id(line.cells): line for line in lines if not line.text}
        for name, statement, named in rows:
            line = new[id(statement.line)]
            line.name, line.says, line.event = name, statement.cells, named.event if named else ""
            self._by_name.setdefault(name, []).append(line)
            self._unchecked.append(name)
        self.lines, self.table.body = lines, [line.cells for line in lines]

    def own_columns(self, headings: Iterable[str]) -> dict[str, dict[str, str]]:
        """For each heading, the text of each image that has any."""
        places = {heading: self.table.columns.others[heading] for heading in headings}
        return {
            heading: {
                x.name: text for x in self.lines if x.name and (text := cell_text(x.cells[at]))
            }
            for heading, at in places.items()
        }

    def show(
        self,
        standing: Standing,
        changed: Iterable[str],
        picture_of: Callable[[Event], Picture],
        image_at: Callable[[str], str],
    ) -> None:
        """Bring the lines up to date, given the names whose rows have `changed` since last time.

        `image_at` gives the image that a path in the table means.
        """
        if standing is self._shown and not self._unchecked:
            return
        header, dropped = list(self.table.header), set()
        set_tags(self.table, standing.tags)
        changed = changed if self._shown.version else standing.rows
        names = list(dict.fromkeys([*changed, *self._unchecked]))
        self._shown, self._unchecked = standing, []
        self._follow_pictures(names)
        for name in names:
            for line, event in self._pair(name):
                if event:
                    self._write_path(line, image_at)
                    self._write_event(line, event, picture_of(event).digest)
                elif line.event or line.says:  # any other is on the owner's list of images to label
                    dropped |= self._clear(line)
        if dropped:
            self.replace_lines([line for line in self.lines if line not in dropped], dropped, ())
        reshaped = header != self.table.header
        self.changed |= reshaped
        for line in self.lines if reshaped else [x for x in self.lines if not x.text]:
            line.text = self._format(line.cells)

    def head(self) -> list[str]:
        """The lines down to the header."""
        return [*self.table.title.split("\n")[:-1], self._format(self.table.header)]

    def render(self, version: str) -> str:
        """The file's text, as of the last `show`."""
        texts = [*self.head(), *[line.text for line in self.lines], ""]
        return "\r\n".join(texts).replace(VERSION, version)

    def _format(self, cells: Sequence[str]) -> str:
        return format_row(cells, self.table.separator).removesuffix("\r\n")

    def _follow_pictures(self, names: Sequence[str]) -> None:
        """A picture that has been renamed takes its line, and the notes in it, along."""
        now = {head.id: name for name in names for head in self._shown.heads(name)}
        for line in [line for name in names for line in self._by_name.get(name, ())]:
            if (name := now.get(line.event, line.name)) != line.name:
                self._by_name[line.name].remove(line)
                self._by_name.setdefault(name, []).insert(0, line)
                line.name = name

    def _pair(self, name: str) -> list[tuple[Line, Event | None]]:
        """Each answer keeps its line, or takes a spare one. Any others hold notes, or go."""
        events = [x.event for x in self._shown.rows.get(name, ()) if x.event.cells is not None]
        lines = self._by_name.setdefault(name, [])
        while len(lines) < len(events):
            lines.append(line := Line([""] * len(self.table.header), name))
            self.lines.append(line)
            self.table.body.append(line.cells)
        if len(lines) == len(events) == 1:
            return [(lines[0], events[0])]
        spare, pairs = list(lines), list[tuple[Line, Event | None]]()
        for event in sorted(events, key=lambda x: all(line.event != x.id for line in lines)):
            line = min(spare, key=lambda x: (x.event != event.id, x.says != event.cells))
            spare.remove(line)
            pairs.append((line, event))
        first = events[0] if events else None
        return pairs + [(x, first if has_notes(self.table, x.cells) else None) for x in spare]

    def _path(self, line: Line) -> str:
        return joined_path(line.cells, (*self.table.columns.folders, self.table.columns.path))

    def _write_path(self, line: Line, image_at: Callable[[str], str]) -> None:
        """The owner's spelling stays for as long as it means that picture."""
        if (path := self._path(line)) != line.name and not (path and image_at(path) == line.name):
            self.table.set_path(line.cells, line.name)
            self.moved = True

    def _write_event(self, line: Line, event: Event, digest: str) -> None:
        self.changed |= line.event != event.id or line.says != event.cells
        self._write_cells(line, event.cells or {}, event.origin == AUDIT)
        text = str(stamp(event, VERSION, digest, self._path(line)))
        line.cells[position(self.table, EVENT)], line.event = text, event.id

    def _clear(self, line: Line) -> set[Line]:
        """Returns it if nothing is left in it."""
        self.changed = True
        self._write_cells(line, {}, audit=False)
        line.cells[position(self.table, EVENT)], line.event = "", ""
        return set() if has_notes(self.table, line.cells) else {line}

    def _write_cells(self, line: Line, cells: Cells, audit: bool) -> None:
        """Only those that differ are written, so the owner's spelling of the others stays."""
        table, before = self.table, line.says or {}
        for column in {**before, **cells}:
            gone = column.startswith(TAG) and column.removeprefix(TAG) not in table.columns.tags
            if not gone and cells.get(column) != before.get(column):
                line.cells[position(table, column)] = guard(cells.get(column, ""))
        at = table.columns.audit
        if audit != (at is not None and YES_OR_NO.get(cell_text(line.cells[at]).casefold(), False)):
            line.cells[position(table, AUDIT)] = "yes" if audit else ""
        line.says, line.text = cells, ""
