"""Finding the image that a table names, however a file system or another tool spelt it."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ulda_jax._base.errors import UldaError
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import canonical, files_of

# Label Studio puts a random prefix before an upload's name, and drops most punctuation from it.
_UPLOAD = re.compile(r"/data/upload/\d+/(?:[0-9a-f]{8}-)?(.+)")
_ELSEWHERE = re.compile(r"/|[A-Za-z][A-Za-z0-9]*:/")  # an absolute path or an address


class Found(NamedTuple):
    file: Path
    row: int | None  # among the images
    guessed: bool = False  # matched by a part of its path alone


def _identity(file: Path) -> tuple[int, int] | str:
    """The same for every path and link to one file."""
    try:
        status = file.stat()
    except OSError:
        return str(file)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(file)


def find_file(folder: Path, path: str) -> Path | None:
    """The file at `path` from `folder`, in any Unicode normal form, letter case or spacing."""
    return _find_file(folder, path, _loose)


def _find_file(folder: Path, path: str, spelling: Callable[[str], str] = canonical) -> Path | None:
    """The one file from `folder` each of whose parts has the `spelling` that it has in `path`."""
    file = folder / (os.path.expanduser(path) if path.startswith("~/") else path)  # noqa: PTH111
    if os.path.isfile(file):  # noqa: PTH113 (`Path.is_file` raises on a name that is too long)
        return file
    found = Path(file.anchor)
    for part in file.relative_to(found).parts:
        if not os.path.exists(found / part):  # noqa: PTH110
            if spelling is canonical and part.isascii() and "\\x" not in part:
                return None  # no other name has this spelling, so the folder need not be listed
            names = [child.name for child in found.iterdir()] if found.is_dir() else []
            if len(alike := [name for name in names if spelling(name) == spelling(part)]) != 1:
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
    """Looks names up among the images. The slower indexes are built only if a table needs them."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self._rows = {entry.name: row for row, entry in enumerate(entries)}
        # The app reads its table again after every label.
        self.identity = cache(_identity)
        self._located: dict[tuple[str, Path], Found] = {}

    def find(self, path: str, table: Path) -> int | None:
        """The position among the images of the one that `table` calls `path`."""
        found = self.locate(path, table)
        return found.row if found else None

    def locate(self, path: str, table: Path) -> Found | None:
        """Try the images, the table's folder, and then looser matches. Raises if two would do."""
        found = self._located.get((path, table)) or self._search(path, table)
        if found and found.row is not None:
            self._located[path, table] = found
        return found

    def _search(self, path: str, table: Path) -> Found | None:
        tidy = posixpath.normpath(path.strip().replace("\\", "/"))
        for spelling in dict.fromkeys([path, tidy]):
            row, beside = self._rows.get(canonical(spelling)), _find_file(table.parent, spelling)
            if row is not None:
                file = self._file(row)
                if beside and not _same_content(beside, file):
                    raise UldaError(
                        f"{tidy} could be {file} or {beside}. Move the table, or write the full "
                        "path."
                    )
                return Found(file, row)
            if beside:
                return Found(beside, self.row_of(beside))
        if rows := self._by_loose_name.get(_loose(tidy)):
            return self._only(rows, tidy, guessed=False)
        if beside := find_file(table.parent, tidy):
            return Found(beside, self.row_of(beside))
        return self._only(rows, tidy, guessed=True) if (rows := self._guesses(tidy)) else None

    def row_of(self, file: Path) -> int | None:
        return self._by_identity.get(_identity(file))

    def _guesses(self, path: str) -> list[int]:
        """For a bare name, with or without its extension, and for paths from other machines."""
        if upload := _UPLOAD.search(path):
            name = _bare(_loose(unquote(upload[1])))
            rows = self._by_stem.get(_stem(name), [])
            return [row for row in rows if _bare(self._parts(row)[-1]) == name]
        if "/" not in path:
            rows = self._by_stem.get(_stem(path), [])
            named = [row for row in rows if self._parts(row)[-1] == _loose(path)]
            return named or self._by_stem.get(_bare(_loose(path)), [])
        if not _ELSEWHERE.match(path):
            return []
        parts = _loose(unquote(path.replace("/?d=", "/")).partition("?")[0]).split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((self._by_loose_name[t] for t in tails if t in self._by_loose_name), [])

    def _only(self, rows: list[int], path: str, guessed: bool) -> Found:
        if len(rows) > 1:
            first, second = (self.entries[row].name for row in rows[:2])
            raise UldaError(f"{path} could be {first} or {second}. Write its path in full.")
        return Found(self._file(rows[0]), rows[0], guessed)

    def _file(self, row: int) -> Path:
        return files_of([self.entries[row]])[0]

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
        return {_identity(self._file(row)): row for row in reversed(range(len(self.entries)))}


def _same_content(first: Path, second: Path) -> bool:
    return _identity(first) == _identity(second) or first.read_bytes() == second.read_bytes()
