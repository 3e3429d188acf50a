"""The label table on disk, kept in step with the pages and with whoever else edits it."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.app.changes import Change, Edit, Snapshot, apply, difference, snapshot
from ulda_jax.app.history import missed
from ulda_jax.labels.label_table import LabelTable
from ulda_jax.labels.names import ImageIndex

_SETTLING_SECONDS = 0.2  # a file that has been still for this long is taken to be whole
_FOLLOWING_SECONDS = 0.3


class UnsavedError(UldaError):
    """The table cannot be read or written just now. The same change may work later."""


class Version(NamedTuple):
    """The table as it is on disk. It is never edited, so any thread may read it."""

    number: int
    table: LabelTable
    rows: Snapshot


class Reread(NamedTuple):
    """What came of another program's saving the table, which the user may want to take back."""

    number: int  # of the version
    restored: list[Edit]  # changes made here, which it was saved without
    lost: list[Edit]  # answers that it no longer has


class Book:
    def __init__(self, path: Path, images: ImageIndex, tags: Sequence[str] = ()) -> None:
        self.path, self.images = path, images
        self.problem = ""  # why the file cannot be followed
        self.reread = Reread(0, [], [])
        self._lock = threading.Lock()
        self._history: list[Change] = []
        self._seen = self._stamp()
        table = LabelTable.read(path, images) if self._seen else LabelTable.new(tags)
        self.current = Version(0, table, snapshot(table))

    def change(self, change: Change) -> Version:
        """Returns once the change is on disk."""
        with self._lock:
            self._catch_up()
            table, rows = self.current.table.copy(), dict(self.current.rows)
            apply(table, rows, change)
            rows = snapshot(table)
            self._write(table)
            self._advance(table, rows, Change(difference(self.current.rows, rows), change.tag))
            return self.current

    def follow_until(self, stop: threading.Event) -> None:
        while not stop.wait(_FOLLOWING_SECONDS):
            self.follow()

    def follow(self) -> None:
        """Take in what another program has saved. If that fails, `problem` says why."""
        with self._lock:
            try:
                self._catch_up()
                self.problem = ""
            except UnsavedError as error:
                self.problem = str(error)

    def _catch_up(self) -> None:
        stamp = self._stamp()
        if stamp == self._seen:
            return
        while True:
            time.sleep(_SETTLING_SECONDS)
            if stamp == (stamp := self._stamp()):
                break
        if not stamp:  # deleted or emptied
            self._write(self.current.table)
            return
        try:
            table = LabelTable.read(self.path, self.images)
            saved = snapshot(table)
            rows, tags = dict(saved), table.tags
            for change in missed(self._history, self.current.rows, saved):
                apply(table, rows, change)
        except (UldaError, OSError) as error:
            raise UnsavedError(f"{error} New labels wait until the table is mended.") from error
        rows = snapshot(table)
        restored = difference(saved, rows)
        if restored or table.tags != tags:
            self._write(table)
        else:
            self._seen = stamp
        before = self.current.rows
        # The copy as saved joins the history, since the spreadsheet's next save starts from it.
        self._advance(table, rows, Change(difference(before, saved)), Change(restored))
        lost = [edit for edit in difference(before, rows) if edit.erases]
        if lost or any(edit.matters for edit in restored):
            self.reread = Reread(self.current.number, restored, lost)

    def _advance(self, table: LabelTable, rows: Snapshot, *changes: Change) -> None:
        self._history += changes
        self.current = Version(len(self._history), table, rows)

    def _write(self, table: LabelTable) -> None:
        try:
            table.write(self.path.resolve())  # a link to the table stays a link
        except (UldaError, OSError) as error:
            advice = "If a spreadsheet has it open, close that. New labels wait until then."
            raise UnsavedError(f"{error} {advice}") from error
        self._seen = self._stamp()

    def _stamp(self) -> tuple[int, ...]:
        """Changes with the file. Empty if there is none, or nothing in it."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return ()
        return (status.st_ino, status.st_size, status.st_mtime_ns) if status.st_size else ()
