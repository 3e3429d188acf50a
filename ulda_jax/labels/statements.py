"""What tables, folders per class and mappings say of images, in one form."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import files_of
from ulda_jax.labels import corrections
from ulda_jax.labels.class_folders import labelled_by_folder
from ulda_jax.labels.headings import EVENT
from ulda_jax.labels.history import (
    ACCEPTED,
    AUDIT,
    IMPORTED,
    LABEL,
    TAG,
    TYPED,
    Cells,
    History,
    Key,
    answered,
    origin_in,
)
from ulda_jax.labels.label_table import cells_of, yes_or_no
from ulda_jax.labels.names import Found, ImageIndex
from ulda_jax.labels.spellings import tidy_label
from ulda_jax.labels.tables import Row, Table


class Statement(NamedTuple):
    """What one row, or one file in a class's folder, says."""

    key: Key
    cells: Cells
    where: str
    origin: str = IMPORTED
    accepted: Sequence[str] = ()
    confirmed: bool = False
    event: str = ""  # the one that its row names
    corrects: Sequence[str] = ()  # cells that take the place of the user's earlier answer
    repeated: bool = False  # by a table of predictions, so it gives way to any other


class ImageNames:
    """Each image's one name: its path in the folder, or else its full path."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = {entry.name: entry for entry in entries}
        self.index = ImageIndex(entries)
        self._in_memory = not all(isinstance(entry.content, Path) for entry in entries[:1])
        self.exact = cache(self._exact)

    def find(self, path: str, table: Path) -> tuple[str | None, bool]:
        """The name of the image that `table` calls `path`, and whether that took a guess."""
        if self._in_memory:
            return (path if path in self.entries else None), False
        found = self.index.locate(path, table)
        return (self._name(found), found.guessed) if found else (None, False)

    def of_file(self, file: Path) -> str:
        return self._name(Found(file, None if self._in_memory else self.index.row_of(file)))

    def entry(self, name: str) -> Entry | None:
        """None if the image is gone."""
        if name in self.entries:
            return self.entries[name]
        there = os.path.isabs(name) and os.path.isfile(name)  # noqa: PTH113, PTH117
        return Entry(name, "", Path(name)) if there else None

    def _exact(self, path: str, table: Path) -> str:
        """For a path that we wrote. If its image is gone, a namesake must not take its label."""
        if path in self.entries:
            return path
        try:
            name, guessed = self.find(path, table)
        except UldaError:
            return path
        return name if name and not guessed else path

    def _name(self, found: Found) -> str:
        return (
            str(found.file.resolve()) if found.row is None else self.index.entries[found.row].name
        )


def keyed_rows(
    table: Table, names: ImageNames, history: History
) -> Iterator[tuple[Key, list[str], Row]]:
    """Each row with its image. A row whose image is gone goes by its path as it is."""
    guesses = []
    for line, row in table.rows():
        event_id = row.cells.get(EVENT, "")
        # Deleting the column must not turn an audit into labels.
        audit = row.audit or (table.columns.audit is None and event_id.startswith(f"{AUDIT}-"))
        if (named := history.named(event_id)) and named.path in (row.path, row.typed):
            yield Key(history.name_of(named.path), audit), line, row
            continue
        name, guessed = _find(row, table.source, names)
        guesses += [f"{row.path} is taken for {name}"] if guessed and cells_of(row) else []
        yield Key(name, audit), line, row
    if guesses:
        warn(f"{len(guesses):,} paths in {table.source} match an image only in part: {guesses[0]}.")


def _find(row: Row, table: Path, names: ImageNames) -> tuple[str, bool]:
    try:
        name, guessed = names.find(row.typed, table)
    except UldaError as error:
        if cells_of(row) or row.audit:
            raise UldaError(f"{table}, row {row.number}: {error}") from error
        return row.path, False
    return name or row.path, guessed


def from_rows(rows: Iterable[tuple[Key, list[str], Row]], source: object) -> list[Statement]:
    """One statement for each image, however many rows it has."""
    found: dict[Key, Statement] = {}
    for key, _, row in rows:
        cells, event = cells_of(row), row.cells.get(EVENT, "")
        new = Statement(key, cells, f"{source}, row {row.number}", event=event)
        if first := found.get(key):
            check_agreement(first.cells, first.where, new)
            where = first.where if answered(first.cells) else new.where
            new = Statement(key, {**first.cells, **cells}, where, event=first.event or event)
        origin = origin_in(new.event, new.cells)
        found[key] = new._replace(origin=IMPORTED if origin == AUDIT else origin)
    return list(found.values())


def check_agreement(cells: Cells, where: str, new: Statement) -> None:
    for column, text in answered(new.cells).items():
        if cells.get(column, text) != text:
            tag = "" if column == LABEL else f"{column.removeprefix(TAG)}: "
            raise UldaError(
                f"{new.where}: {new.key.path} is labelled '{tag}{text}', but "
                f"'{tag}{cells[column]}' in {where}."
            )


def from_predictions(table: Table, names: ImageNames) -> Iterator[Statement]:
    verdicts = corrections.judge(table)
    warn(corrections.describe(table, verdicts))
    for verdict in verdicts:
        if not (verdict.edited or verdict.repeated):
            continue
        key = Key(_find(verdict.row, table.source, names)[0])
        where = f"{table.source}, row {verdict.row.number}"
        accepted, own = verdict.by(corrections.MODEL, ACCEPTED), verdict.by(corrections.USER)
        corrects = [c for c, (who, _) in verdict.written.items() if who != corrections.MODEL]
        confirmed = any(column in verdict.edited for column in own)
        if verdict.edited:
            origin = ACCEPTED if verdict.edited.keys() <= set(accepted) else TYPED
            yield Statement(key, verdict.edited, where, origin, accepted, confirmed, "", corrects)
        if verdict.repeated:
            yield Statement(key, verdict.repeated, where, accepted=accepted, repeated=True)


def from_folders(root: Path, names: ImageNames) -> Iterator[Statement]:
    entries = labelled_by_folder(root)
    for entry, file in zip(entries, files_of(entries), strict=True):
        yield Statement(Key(names.of_file(file)), {LABEL: entry.label}, str(root / entry.name))


def as_cells(answer: Any) -> dict[str, str]:
    """From a class, or a mapping from tags to True, False or None."""
    if not isinstance(answer, Mapping):
        return {LABEL: tidy_label(as_text(answer))}
    cells = {}
    for tag, said in answer.items():
        if (text := as_text(said)) not in ("", "True", "False", "1", "0", "yes", "no"):
            raise UldaError(f"The tag {tag} takes True, False or None, not {said!r}.")
        cells[TAG + tidy_label(str(tag))] = text and yes_or_no(text in ("True", "1", "yes"))
    return cells


def as_text(value: Any) -> str:
    """A value as a table would hold it. None, and NumPy's and pandas' blanks, are empty."""
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, set) or np.ndim(value):
        raise UldaError(f"{value!r} is no label. For tags, give {{tag: True or False}}.")
    text = "" if value is None else str(value)
    return "" if text in ("nan", "<NA>", "NaT") else text.removesuffix(".0")
