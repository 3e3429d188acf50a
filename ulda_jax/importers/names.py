"""Finding the image that a table names, however a file system or another tool spelt it."""

import os
import posixpath
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import Region, split_name
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import canonical
from ulda_jax.importers.file_lookup import FileLookup
from ulda_jax.importers.partial_paths import PartialPaths


class Found(NamedTuple):
    """The image that a path in a table stands for."""

    name: str  # its path in the folder, or else its full path
    guessed: bool = False  # matched by a part of its path alone


def _identity(file: Path) -> tuple[int, int] | str:
    """The same for every path and link to one file."""
    try:
        status = file.stat()
    except OSError:
        return str(file)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(file)


class ImageIndex:
    """Looks names up among the images. The slower indexes are built only if a table needs them."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.by_name = {entry.name: entry for entry in entries}
        self.regions: dict[str, list[Region]] = {}  # by their image's name
        for region in filter(None, (entry.region for entry in entries)):
            self.regions.setdefault(region.image, []).append(region)
        cut = [Entry(name, "", regions[0].whole) for name, regions in self.regions.items()]
        self._wholes = wholes = cut or entries
        self._rows = {canonical(entry.name): row for row, entry in enumerate(wholes)}
        self._files = FileLookup()
        first = self._file(0).absolute().parts if wholes else ()
        self.root = "/".join(first[: -1 - wholes[0].name.count("/")]) if wholes else ""
        self.partial = PartialPaths([entry.name for entry in wholes], self.root)

    def entry(self, name: str) -> Entry | None:
        """The image of this name, in the folder or elsewhere. None if it is gone."""
        if name in self.by_name:
            return self.by_name[name]
        there = os.path.isabs(name) and os.path.isfile(name)  # noqa: PTH113, PTH117
        return Entry(name, "", Path(name)) if there else None

    def has(self, name: str) -> bool:
        """Whether an image has exactly this name."""
        return canonical(name) in self._rows

    def matches(self, path: str, table: Path) -> tuple[Sequence[int | str], bool]:
        """The positions of all the images that a path could be, and whether it is exact."""
        if not (path := split_name(path)[0]):
            return [], False
        if (row := self._rows.get(canonical(posixpath.normpath(path)))) is not None:
            return [row], True
        if beside := self._files.find(table.parent, path, canonical):
            row = self._by_identity.get(_identity(beside))
            return [str(_identity(beside)) if row is None else row], True
        rows = self.partial.same(path)
        return (rows, True) if rows else (self.partial.guesses(path), False)

    def find(self, path: str, table: Path) -> Found | None:
        """The image or region that a table names. None if it is gone, an error if two would do."""
        image, box = split_name(path.strip())
        if not self.regions:
            found = self.find_whole(path, table)
            if box and not found:
                raise UldaError(f"{path} is a part of an image. Give --boxes, --masks or --tile.")
            return found
        if path in self.by_name:
            return Found(path)
        found = self.find_whole(image if box else path, table)
        if not found or not (regions := self.regions.get(found.name)):
            return None if box else found
        if not box and len(regions) > 1:
            raise UldaError(
                f"{found.name} has {len(regions):,} regions. Name one, such as {regions[0].name}."
            )
        return next((found._replace(name=x.name) for x in regions if box in (None, x.box)), None)

    def find_whole(self, path: str, table: Path) -> Found | None:
        """Look among the images, then beside the table, then for a part of the path."""
        tidy = posixpath.normpath(path.strip().replace("\\", "/"))
        for spelling in dict.fromkeys([path, tidy]):
            row = self._rows.get(canonical(spelling))
            beside = self._files.find(table.parent, spelling, canonical)
            if row is not None:
                if beside and self._on_disk(row) and not _same_content(beside, self._file(row)):
                    raise UldaError(
                        f"{tidy} could be {self._file(row)} or {beside}. Move the table, or write "
                        "the full path."
                    )
                return Found(self._wholes[row].name)
            if beside:
                return Found(self.name_of(beside))
        if rows := self.partial.same(tidy):
            return Found(self._only(rows, tidy))
        if beside := self._files.find(table.parent, tidy):
            return Found(self.name_of(beside))
        rows = self.partial.guesses(tidy)
        return Found(self._only(rows, tidy), guessed=True) if rows else None

    def name_of(self, file: Path) -> str:
        """A file's name among the images, by whatever path or link it is reached."""
        row = self._by_identity.get(_identity(file))
        return str(file.resolve()) if row is None else self._wholes[row].name

    def _only(self, rows: list[int], path: str) -> str:
        first, *others = (self._wholes[row].name for row in rows)
        if others:
            raise UldaError(f"{path} could be {first} or {others[0]}. Write its path in full.")
        return first

    def _file(self, row: int) -> Path:
        entry = self._wholes[row]
        return entry.content if isinstance(entry.content, Path) else Path(entry.name)

    def _on_disk(self, row: int) -> bool:
        return isinstance(self._wholes[row].content, Path)

    @cached_property
    def _by_identity(self) -> dict[tuple[int, int] | str, int]:
        rows = filter(self._on_disk, reversed(range(len(self._wholes))))
        return {_identity(self._file(row)): row for row in rows}


def _same_content(first: Path, second: Path) -> bool:
    return _identity(first) == _identity(second) or first.read_bytes() == second.read_bytes()
