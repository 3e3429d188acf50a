"""Finding the image that a table names, however a file system or another tool spelt it."""

import os
import posixpath
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import canonical
from ulda_jax.labels.file_lookup import FileLookup
from ulda_jax.labels.partial_paths import PartialPaths


class Found(NamedTuple):
    """The image that a path in a table stands for."""

    file: Path  # for an image in memory, its name
    row: int | None  # among the images
    guessed: bool = False  # matched by a part of its path alone


def _identity(file: Path) -> tuple[int, int] | str:
    """The same for every path and link to one file."""
    try:
        status = file.stat()
    except OSError:
        return str(file)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(file)


class ImageIndex:
    """Looks names up among the images. The slower indexes are built only if a table needs them.

    Args:
        entries: The images, in files or in memory.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self._rows = {canonical(entry.name): row for row, entry in enumerate(entries)}
        # The app reads its table again after every label.
        self.identity = cache(_identity)
        self._files = FileLookup()
        names = [entry.name for entry in entries]
        first = self._file(0).absolute().parts if entries else ()
        root = first[: -1 - names[0].count("/")] if entries else ()
        self.partial = PartialPaths(names, "/".join(root))
        self._located: dict[tuple[str, Path], Found] = {}

    def find(self, path: str, table: Path) -> int | None:
        """Find an image's position, as `locate` finds the image.

        Args:
            path: As the table gives it.
            table: The table's file.

        Returns:
            Its position among the images, or None if it is not one of them.
        """
        found = self.locate(path, table)
        return found.row if found else None

    def locate(self, path: str, table: Path) -> Found | None:
        """Find the image that a table names: among the images, beside the table, or in part.

        Args:
            path: As the table gives it.
            table: The table's file.

        Returns:
            The image, or None if it is gone. If two would do, that is an error.
        """
        found = self._located.get((path, table)) or self._search(path, table)
        if found and found.row is not None:
            self._located[path, table] = found
        return found

    def has(self, name: str) -> bool:
        """Tell whether an image has exactly this name.

        Args:
            name: A path from the folder of images.

        Returns:
            True if one has.
        """
        return canonical(name) in self._rows

    def matches(self, path: str, table: Path) -> tuple[Sequence[int | str], bool]:
        """Find all that a path could be, to judge whether its column names the images.

        Args:
            path: A cell's text, with forward slashes.
            table: The table's file.

        Returns:
            The images' positions, or the name of a file that is none of them, and whether the
            path is exact.
        """
        if not path:
            return [], False
        if (row := self._rows.get(canonical(posixpath.normpath(path)))) is not None:
            return [row], True
        if beside := self._files.find(table.parent, path, canonical):
            row = self.row_of(beside)
            return [str(_identity(beside)) if row is None else row], True
        rows = self.partial.same(path)
        return (rows, True) if rows else (self.partial.guesses(path), False)

    def _search(self, path: str, table: Path) -> Found | None:
        tidy = posixpath.normpath(path.strip().replace("\\", "/"))
        for spelling in dict.fromkeys([path, tidy]):
            row = self._rows.get(canonical(spelling))
            beside = self._files.find(table.parent, spelling, canonical)
            if row is not None:
                file = self._file(row)
                if beside and self._on_disk(row) and not _same_content(beside, file):
                    raise UldaError(
                        f"{tidy} could be {file} or {beside}. Move the table, or write the full "
                        "path."
                    )
                return Found(file, row)
            if beside:
                return Found(beside, self.row_of(beside))
        if rows := self.partial.same(tidy):
            return self._only(rows, tidy, guessed=False)
        if beside := self._files.find(table.parent, tidy):
            return Found(beside, self.row_of(beside))
        rows = self.partial.guesses(tidy)
        return self._only(rows, tidy, guessed=True) if rows else None

    def row_of(self, file: Path) -> int | None:
        """Find a file among the images, by whatever path or link it is reached.

        Args:
            file: Any file.

        Returns:
            Its position, or None if it is not one of them.
        """
        return self._by_identity.get(_identity(file))

    def _only(self, rows: list[int], path: str, guessed: bool) -> Found:
        if len(rows) > 1:
            first, second = (self.entries[row].name for row in rows[:2])
            raise UldaError(f"{path} could be {first} or {second}. Write its path in full.")
        return Found(self._file(rows[0]), rows[0], guessed)

    def _file(self, row: int) -> Path:
        name, _, content = self.entries[row]
        return content if isinstance(content, Path) else Path(name)

    def _on_disk(self, row: int) -> bool:
        return isinstance(self.entries[row].content, Path)

    @cached_property
    def _by_identity(self) -> dict[tuple[int, int] | str, int]:
        rows = filter(self._on_disk, reversed(range(len(self.entries))))
        return {_identity(self._file(row)): row for row in rows}


def _same_content(first: Path, second: Path) -> bool:
    return _identity(first) == _identity(second) or first.read_bytes() == second.read_bytes()
