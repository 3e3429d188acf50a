"""The two files of a label table that is kept up to date: the table, and its history."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import append_text, cache_dir, in_bucket
from ulda_jax._base.locks import locked
from ulda_jax.labels.history import Event, format_events, history_path
from ulda_jax.labels.label_table import LabelTable

_SETTLING_SECONDS = 0.2  # a table that has been still for this long is taken to be whole


class UnsavedError(UldaError):
    """The history cannot be written just now. The same change may work later."""


class TableFile:
    """`table` and `history` hold the files' content when they were last read or written."""

    def __init__(self, path: Path) -> None:
        self.path, self.history_path = path, history_path(path)
        self.table, self.history = _content(path), _content(self.history_path)

    def reread(self) -> bool:
        """Whether another program has changed either file."""
        before, seen = (self.table, self.history), self.table
        while (content := _content(self.path)) != seen:
            seen = content
            time.sleep(_SETTLING_SECONDS)
        self.table, self.history = content, _content(self.history_path)
        return (self.table, self.history) != before

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Between our own processes, such as the app and a notebook."""
        where = str(self.path if in_bucket(self.path) else self.path.resolve())
        name = hashlib.sha256(where.encode(errors="surrogateescape")).hexdigest()
        with locked(cache_dir("tables") / f"{name}.lock"):
            yield

    def append(self, events: Sequence[Event], label_column: str) -> None:
        text = format_events(events, self.history, label_column)
        try:
            append_text(self.history_path, text)
        except (UldaError, OSError) as error:
            raise UnsavedError(f"The labels could not be saved: {error}") from error
        self.history += text.encode()

    def write(self, table: LabelTable) -> None:
        """Leaves a table that has been saved meanwhile, which the next `reread` finds."""
        if _content(self.path) == self.table:
            # A link to the table stays a link.
            self.table = table.write(self.path if in_bucket(self.path) else self.path.resolve())


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
