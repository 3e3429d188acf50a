"""Finding the image that a table names, however a file system or another tool spelt it."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ulda_jax._base.errors import UldaError
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import canonical

# Label Studio puts a random prefix before an upload's name, and drops most punctuation from it.
_UPLOAD = re.compile(r"/data/upload/\d+/(?:[0-9a-f]{8}-)?(.+)")
_ROBOFLOW = re.compile(r"(.+)_([a-z]{3,4})\.rf\.[0-9a-z]{20,32}\.\w+")  # name_jpg.rf.HASH.jpg
_ELSEWHERE = re.compile(r"/|[A-Za-z][A-Za-z0-9]*:/")  # an absolute path or an address

Spelling = Callable[[str], str]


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


def is_from_elsewhere(path: str) -> bool:
    """Tell an absolute path or an address, which may be another machine's, from a relative path.

    Args:
        path: As a table gives it.

    Returns:
        True unless it is relative.
    """
    return _ELSEWHERE.match(path.replace("\\", "/")) is not None


def find_file(folder: Path, path: str) -> Path | None:
    """Find a file in any Unicode normal form, letter case or spacing.

    Args:
        folder: Where to start.
        path: The way from there.

    Returns:
        The file, or None unless exactly one fits.
    """
    return _find_file(folder, path, _loose, _listing)


def _listing(folder: Path, spelling: Spelling, _changed: int) -> dict[str, list[str]]:
    names = defaultdict(list)
    with suppress(OSError):
        for child in folder.iterdir():
            names[spelling(child.name)].append(child.name)
    return names


def _find_file(
    folder: Path, path: str, spelling: Spelling, listing: Callable[..., dict[str, list[str]]]
) -> Path | None:
    """The one file from `folder` each of whose parts has the `spelling` that it has in `path`."""
    file = folder / (os.path.expanduser(path) if path.startswith("~/") else path)  # noqa: PTH111
    if os.path.isfile(file):  # noqa: PTH113 (`Path.is_file` raises on a name that is too long)
        return file
    if spelling is canonical and path.isascii() and "\\x" not in path:
        return None  # no other name has this spelling, so no folder need be listed
    found = Path(file.anchor)
    for part in file.relative_to(found).parts:
        if not os.path.exists(found / part):  # noqa: PTH110
            alike = listing(found, spelling, found.stat().st_mtime_ns).get(spelling(part), [])
            if len(alike) != 1 or not os.path.exists(found / alike[0]):  # noqa: PTH110
                return None
            part = alike[0]
        found /= part
    return found if found.is_file() else None


def _loose(path: str) -> str:
    parts = canonical(posixpath.normpath(path.replace("\\", "/"))).casefold().split("/")
    return "/".join(" ".join(part.split()) for part in parts)


def _stem(path: str) -> str:
    """What is left of a file's name in another tool's hands."""
    name = posixpath.splitext(_loose(path).rpartition("/")[2])[0]
    return _bare(name)


def _bare(name: str) -> str:
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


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
        self._listing = cache(_listing)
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

    def has_folder(self, path: str) -> bool:
        """Tell whether a cell could be the folder of some images.

        Args:
            path: The cell's text.

        Returns:
            True if its last part is the name of a folder on the way to an image.
        """
        return _loose(path).rpartition("/")[2] in self._folder_names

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
        if beside := _find_file(table.parent, path, canonical, self._listing):
            row = self.row_of(beside)
            return [str(_identity(beside)) if row is None else row], True
        rows = self._by_loose_name.get(_loose(path))
        return (rows, True) if rows else (self._guesses(path), False)

    def _search(self, path: str, table: Path) -> Found | None:
        tidy = posixpath.normpath(path.strip().replace("\\", "/"))
        for spelling in dict.fromkeys([path, tidy]):
            row = self._rows.get(canonical(spelling))
            beside = _find_file(table.parent, spelling, canonical, self._listing)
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
        if rows := self._by_loose_name.get(_loose(tidy)):
            return self._only(rows, tidy, guessed=False)
        if beside := _find_file(table.parent, tidy, _loose, self._listing):
            return Found(beside, self.row_of(beside))
        return self._only(rows, tidy, guessed=True) if (rows := self._guesses(tidy)) else None

    def row_of(self, file: Path) -> int | None:
        """Find a file among the images, by whatever path or link it is reached.

        Args:
            file: Any file.

        Returns:
            Its position, or None if it is not one of them.
        """
        return self._by_identity.get(_identity(file))

    def _guesses(self, path: str) -> list[int]:
        """For a bare name, with or without its extension, and for paths from other machines."""
        if upload := _UPLOAD.search(path):
            name = _bare(_loose(unquote(upload[1])))
            rows = self._by_stem.get(_stem(name), [])
            return [row for row in rows if _bare(self._parts(row)[-1]) == name]
        loose = _loose(path)
        if exported := _ROBOFLOW.fullmatch(loose):
            return self._named(loose) or self._named(f"{exported[1]}.{exported[2]}")
        if "/" not in loose:
            return self._named(loose)
        if _ELSEWHERE.match(path):
            parts = _loose(unquote(path.replace("/?d=", "/")).partition("?")[0]).split("/")
            for tail in ("/".join(parts[start:]) for start in range(len(parts))):
                # If its folder is here and it is not, then it is gone, and a namesake is not it.
                if tail in self._by_loose_name or posixpath.dirname(tail) in self._folders:
                    return self._by_loose_name.get(tail, [])
            return []
        folder, _, name = loose.rpartition("/")
        if folder in self._folders:
            return [row for row in self._named(name) if self._parts(row)[:-1] == folder.split("/")]
        # The table's paths start above or below the folder of images.
        return [row for row in self._named(name) if self._place(row).endswith(f"/{folder}")]

    def _named(self, name: str) -> list[int]:
        named = [row for row in self._by_stem.get(_stem(name), []) if self._parts(row)[-1] == name]
        return named or self._by_stem.get(_bare(name), [])

    def _place(self, row: int) -> str:
        return _loose(str(self._file(row).absolute().parent))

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

    def _parts(self, row: int) -> list[str]:
        return _loose(self.entries[row].name).split("/")

    def _grouped(self, key: Callable[[str], str]) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for row, entry in enumerate(self.entries):
            groups[key(entry.name)].append(row)
        return dict(groups)

    @cached_property
    def _by_loose_name(self) -> dict[str, list[int]]:
        return self._grouped(_loose)

    @cached_property
    def _by_stem(self) -> dict[str, list[int]]:
        return self._grouped(_stem)

    @cached_property
    def _by_identity(self) -> dict[tuple[int, int] | str, int]:
        rows = filter(self._on_disk, reversed(range(len(self.entries))))
        return {_identity(self._file(row)): row for row in rows}

    @cached_property
    def _folders(self) -> set[str]:
        return {_loose(folder) for folder in {posixpath.dirname(x) for x in self._rows} if folder}

    @cached_property
    def _folder_names(self) -> set[str]:
        paths = [*self._folders, *([self._place(0)] if self.entries else [])]
        return {part for path in paths for part in path.split("/")}


def _same_content(first: Path, second: Path) -> bool:
    return _identity(first) == _identity(second) or first.read_bytes() == second.read_bytes()
