"""Opening the label table that the app will keep up to date."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import cache_dir
from ulda_jax.app.book import Book
from ulda_jax.app.changes import TAG, Change, Edit
from ulda_jax.images.folders import Folder
from ulda_jax.labels.answers import gather_answers
from ulda_jax.labels.corrections import holds_predictions
from ulda_jax.labels.names import ImageIndex
from ulda_jax.labels.tables import Table


@contextmanager
def claimed(table: Path) -> Iterator[None]:
    """Two apps on one table would each take the other's undoing for an old copy."""
    name = hashlib.sha256(bytes(table.resolve())).hexdigest()
    lock = FileLock(cache_dir("tables") / f"{name}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise UldaError(
            f"Another labelling app has {table} open. Use its address, or stop it first."
        ) from error
    try:
        yield
    finally:
        lock.release()


def open_book(table: Path, folder: Folder, others: Sequence[Path], tags: Sequence[str]) -> Book:
    """The labels in `others` are copied in, for the images that `table` says nothing about."""
    if table.exists() and table.stat().st_size and holds_predictions(Table.read(table)):
        raise UldaError(f"{table} holds predictions. Give a label table as --labels before it.")
    images = ImageIndex(folder.entries)
    extra = gather_answers(others, images)
    tags = list(dict.fromkeys([*extra.tags, *tags]))
    book = Book(table, images, tags)
    if tags and not book.current.table.tags:
        raise UldaError(f"{table} is a table of classes. Give another as --labels for the tags.")
    for tag in tags:
        if tag not in book.current.table.tags:
            book.change(Change([], ("", tag)))
    copied = {name: {"skipped": "yes"} for name in sorted(extra.skipped)}
    for entry in extra.entries + extra.audit:
        marks = extra.marks[entry.name].items()
        copied[entry.name] = {TAG + tag: "yes" if yes else "no" for tag, yes in marks}
        copied[entry.name] |= {"label": entry.label} if entry.label else {}
    for name in sorted(extra.asked):
        copied.setdefault(name, {})["audit"] = "yes"
    rows = book.current.rows
    edits = [Edit(n, {}, cells) for n, cells in copied.items() if rows.get(n, {}).keys() <= {"row"}]
    if edits:
        book.change(Change(edits))
    return book
