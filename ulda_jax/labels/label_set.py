"""A folder's labels, kept in step with their table and with whoever else edits it."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.decoding import Entry
from ulda_jax.labels import sources
from ulda_jax.labels.assembly import assemble, show
from ulda_jax.labels.corrections import holds_predictions
from ulda_jax.labels.history import (
    AUDIT,
    LABEL,
    TAG,
    TYPED,
    Cells,
    Event,
    History,
    Key,
    answered,
    parse_events,
)
from ulda_jax.labels.label_table import LabelTable
from ulda_jax.labels.merging import Merged
from ulda_jax.labels.sources import Columns, Labels
from ulda_jax.labels.statements import ImageNames
from ulda_jax.labels.table_file import TableFile, UnsavedError
from ulda_jax.labels.tables import Table

_KEPT_SUFFIXES = (".csv", ".tsv")


class Snapshot(NamedTuple):
    """The labels at one moment. It is never changed, so any thread may read it."""

    version: int
    tags: list[str]
    labels: dict[str, Event]  # by image, the event that stands
    audit: dict[str, Event]  # its images that are not answered yet have no cells


class Notice(NamedTuple):
    """What came of another program's saving the table. Repeating `reverse` takes it back."""

    id: str
    text: str
    reverse: list[Event]


class LabelSet:
    """Any thread may call it. Nothing is written until a label is given, or `save` is called.

    Args:
        entries: The folder's images.
        labels: The sources. The first `.csv` table among them is kept up to date, with its
            history, and need not exist. The others' labels are copied in.
        audit: Sources all of whose labels belong to the audit.
        tags: Tags to have, beside those that the sources have.
        label_column: The heading of the labels, in tables where it is in doubt.
    """

    _history: History
    _stored: int  # how many of its events are on disk
    _table: LabelTable
    _readable: bool  # whether `_table` began as the file, and so may replace it
    _columns: Columns

    def __init__(
        self,
        entries: Sequence[Entry],
        labels: Labels = None,
        *,
        audit: Labels = None,
        tags: Sequence[str] = (),
        label_column: str = "",
    ) -> None:
        self.names, self._label_column = ImageNames(entries), label_column
        self.snapshot = Snapshot(0, [], {}, {})
        self.notices: dict[str, Notice] = {}
        self.problem = ""  # why the table on disk lags behind the history
        self._lock = threading.RLock()
        given, files = sources.listed(labels), sources.label_sources(labels)
        self.path = next((path for path in files if self._can_keep(path)), None)
        self._file = TableFile(self.path) if self.path else None
        self._unkept = None if self.path else next((x for x in files if not x.is_dir()), None)
        others = [x for x in given if not (isinstance(x, type(self.path)) and x == self.path)]
        self._imports = [sources.read_source(x, self.names, label_column) for x in others]
        for source in sources.listed(audit):
            self._imports.append(sources.read_source(source, self.names, label_column, True))
        self._tags = list(dict.fromkeys([*(t for x in self._imports for t in x.tags), *tags]))
        self._other_columns = [source.columns for source in self._imports]
        self._load(strict=True)
        self._check_images()
        if self._table.changed:
            self.refresh()

    @property
    def columns(self) -> Columns:
        """The user's own columns, from all the tables."""
        found: Columns = {}
        for columns in (*self._other_columns, self._columns):
            for heading, texts in columns.items():
                found.setdefault(heading, {}).update(texts)
        return found

    def check_exists(self) -> None:
        """For work that only reads labels, where a table that is not there is a slip."""
        if self._file and not self._file.history and not self._file.path.exists():
            raise UldaError(f"The labels {self.path} do not exist.")

    def missing(self) -> list[str]:
        """The answered images that are gone. Their rows stay."""
        rows = [*self.snapshot.labels.items(), *self.snapshot.audit.items()]
        return sorted(
            {name for name, e in rows if answered(e.cells) and not self.names.entry(name)}
        )

    def record(
        self, changes: Mapping[str, Cells | None], origin: str = TYPED, *, confirmed: bool = False
    ) -> Snapshot:
        """Change some cells of each image's row, or with None take the row away.

        An empty text clears a cell. It returns once the history on disk has the events.
        """
        with self._editing() as history:
            for name, cells in changes.items():
                key = Key(name, origin == AUDIT)
                if cells is not None or history.latest(key):
                    history.change(key, cells, origin, confirmed=confirmed)
        return self.snapshot

    def repeat(self, events: Sequence[Event]) -> Snapshot:
        """Have earlier events stand again, each with its origin."""
        with self._editing() as history:
            for event in events:
                history.repeat(event._replace(source=None, edits=None, saved=None))
        return self.snapshot

    def events_of(self, name: str, audit: bool = False) -> list[Event]:
        """All that has been said of an image, the latest last."""
        return list(self._history.by_key.get(Key(name, audit), []))

    def rename(self, old: str, new: str) -> Snapshot:
        """Rename a class or a tag, in the audit too. A class that takes another's name joins it."""

        def renamed(column: str) -> str:
            return TAG + new if column == TAG + old else column

        with self._editing(unwanted=old.__eq__) as history:
            if old in self._table.tags:
                if new in self._table.tags:
                    raise UldaError(f"There is already a tag named '{new}'.")
                self._table.add_tag(new)
                self._table.move_tag(new, old)
                self._tags = [new if tag == old else tag for tag in self._tags]
            for _, event in list(history.standing()):
                before = event.cells or {}
                cells = {
                    renamed(c): new if (c, x) == (LABEL, old) else x for c, x in before.items()
                }
                if cells != before:
                    accepted = tuple(map(renamed, event.accepted))
                    plain = event._replace(source=None, edits=None, saved=None)
                    history.repeat(plain._replace(cells=cells, accepted=accepted))
        return self.snapshot

    def set_tags(self, tags: Sequence[str]) -> Snapshot:
        """Add the tags that are new, and drop the others if no image answers them."""
        with self._editing(unwanted=lambda tag: tag not in tags):
            for tag in tags:
                self._table.add_tag(tag)
            self._tags = list(tags)
        return self.snapshot

    def save(self) -> None:
        """Take in what other programs have saved, and bring both files up to date."""
        if not self._unkept:
            with self._editing():
                pass

    def refresh(self) -> None:
        """Take in what other programs have saved. It starts no history where there is none."""
        with self._lock:
            if self._file and self._file.history and not self._imports:
                with suppress(UnsavedError):  # on a read-only disk, the merge stays in memory
                    self.save()
            elif self._file and self._file.reread():
                self._load()

    def set_images(self, entries: Sequence[Entry]) -> None:
        """Match the labels to the images again, after some were added or removed."""
        with self._lock:
            self.names = ImageNames(entries)
            if self._file:
                self._load()
            self._publish()

    def _can_keep(self, path: Path) -> bool:
        if path.suffix.lower() not in _KEPT_SUFFIXES or path.is_dir():
            return False
        if not path.exists() or not local_copy(path).stat().st_size:
            return True
        return not holds_predictions(self._read(path))

    def _read(self, path: Path) -> Table:
        return sources.read_label_table(path, self.names, self._label_column)

    @contextmanager
    def _editing(self, unwanted: Callable[[str], bool] = lambda tag: False) -> Iterator[History]:
        if self._unkept:
            raise UldaError(
                f"New labels cannot be saved in {self._unkept}. Give a .csv table before it, into "
                "which its labels are then copied."
            )
        with self._lock, self._file.lock() if self._file else nullcontext():
            if self._file and self._file.reread():
                self._load()
            count = len(self._history.events)
            try:
                yield self._history
                new, tags = self._history.events[count:], self._table.tags
                show(self._table, self._history, new, list(filter(unwanted, tags)))
                self._write()
            except BaseException:
                self._undo_after(count)
                raise
            if new or self._table.tags != self.snapshot.tags:
                self._publish()

    def _undo_after(self, count: int) -> None:
        if self._file:
            self._file.reread()
            self._load()
        else:
            self._history = History(self._history.events[:count], self._history.name_of)

    def _write(self) -> None:
        if not self._file:
            return
        if unsaved := self._history.events[self._stored :]:
            self._file.append(unsaved, self._label_column)
        self._stored, self._imports = len(self._history.events), []
        if self._readable and self._table.changed:
            try:
                self._file.write(self._table)
                self.problem = ""
            except (UldaError, OSError) as error:
                self.problem = (
                    f"{error} If a spreadsheet has it open, close that. New labels are safe in "
                    f"{self._file.history_path.name} meanwhile."
                )

    def _load(self, strict: bool = False) -> None:
        """Rebuild all from the files. Unless `strict`, an unreadable table is left alone."""
        file, names, beside = self._file, self.names, self.path or Path("labels")
        stored = list(parse_events(file.history, file.history_path)) if file else []

        def rebuild(saved: Table | None) -> Merged:
            history = History(stored, lambda path: names.exact(path, beside))
            found = assemble(history, saved, self._imports, self._tags, names)
            self._history, self._table, self._columns = history, found.table, found.columns
            return found.merged

        self._stored, self._readable, self.problem = len(stored), True, ""
        if stored and file and not file.table:
            warn(f"{self.path} is gone, so its labels are taken from its history, beside it.")
        try:
            merged = rebuild(self._read(beside) if file and file.table else None)
        except (UldaError, OSError) as error:
            if strict:
                raise
            merged, self._readable = rebuild(None), False
            self.problem = f"{error} It is left alone, and new labels are safe in its history."
        self._publish()
        for kind, text in sources.describe(beside, merged).items():
            notice = Notice(f"{kind} {len(self._history.events)}", text, getattr(merged, kind))
            self.notices = self.notices | {kind: notice}
            warn(text)

    def _check_images(self) -> None:
        if not (missing := self.missing()):
            return
        rows = self.snapshot.labels | self.snapshot.audit
        total = sum(bool(answered(event.cells)) for event in rows.values())
        lacking = f"{len(missing):,} of {total:,} labelled images, such as {missing[0]}, are"
        lacking += " neither among the images nor beside the table"
        if 2 * len(missing) > total and not (self._stored and len(missing) < total):
            raise UldaError(f"{lacking}. Is --images the right folder?")
        warn(f"{lacking}. Their rows are kept, and left out of the fit.")

    def _publish(self) -> None:
        rows: tuple[dict[str, Event], ...] = ({}, {})
        for key, event in self._history.standing():
            rows[key.audit][key.path] = event
        self.snapshot = Snapshot(self.snapshot.version + 1, self._table.tags, *rows)
