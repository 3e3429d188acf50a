"""Finding a file on disk whose name a table spells a little differently."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from ulda_jax.images.folders import canonical

_TIDY = re.compile(r"[\w-][\w.-]*(?:/[\w-][\w.-]*)*", re.ASCII)


def loose(path: str) -> str:
    """One spelling of a path, whatever its Unicode normal form, case, slashes or spacing."""
    if _TIDY.fullmatch(path):
        return path.lower()
    parts = canonical(posixpath.normpath(path.replace("\\", "/"))).casefold().split("/")
    return "/".join(" ".join(part.split()) for part in parts)


class FileLookup:
    """Finds files by other spellings. It lists a folder again only once that has changed."""

    def __init__(self) -> None:
        self._listing = cache(_listing)

    def find(self, folder: Path, path: str, spelling: Callable[[str], str] = loose) -> Path | None:
        """Find the file each of whose parts has the spelling that it has in a path."""
        file = folder / (os.path.expanduser(path) if path.startswith("~/") else path)  # noqa: PTH111
        if os.path.isfile(file):  # noqa: PTH113 (`Path.is_file` raises on a name that is too long)
            return file
        if spelling is canonical and path.isascii() and "\\x" not in path:
            return None  # no other name has this spelling, so no folder need be listed
        found = Path(file.anchor)
        for part in file.relative_to(found).parts:
            if not os.path.exists(found / part):  # noqa: PTH110
                names = self._listing(found, spelling, found.stat().st_mtime_ns)
                alike = names.get(spelling(part), [])
                if len(alike) != 1 or not os.path.exists(found / alike[0]):  # noqa: PTH110
                    return None
                part = alike[0]
            found /= part
        return found if found.is_file() else None


def _listing(folder: Path, spelling: Callable[[str], str], _changed: int) -> dict[str, list[str]]:
    names = defaultdict(list)
    with suppress(OSError):
        for child in folder.iterdir():
            names[spelling(child.name)].append(child.name)
    return names
