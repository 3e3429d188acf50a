"""Matching bare names, addresses and other machines' paths to images."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from urllib.parse import unquote

from ulda_jax.importers.file_lookup import loose

# Label Studio puts a random prefix before an upload's name, and drops most punctuation from it.
_UPLOAD = re.compile(r"/data/upload/\d+/(?:[0-9a-f]{8}-)?(.+)")
_ROBOFLOW = re.compile(r"(.+)_([a-z]{3,4})\.rf\.[0-9a-z]{20,32}\.\w+")  # name_jpg.rf.HASH.jpg
_PADDED = re.compile(r"(?<![^/])0*?(0|[1-9]\d*)(?:\.0+)?(?![^/])")  # a part that is a number
_ELSEWHERE = re.compile(r"/|[A-Za-z][A-Za-z0-9]*:/")


def is_from_elsewhere(path: str) -> bool:
    """Whether it is absolute or an address, and so may be another machine's."""
    return _ELSEWHERE.match(path.replace("\\", "/")) is not None


class PartialPaths:
    """Finds the images that a path could be. Its indexes are built only if they are needed."""

    def __init__(self, names: Sequence[str], root: str) -> None:
        self._given, self._root = names, loose(root).split("/")
        self._other_roots: set[str] = set()

    def same(self, path: str) -> list[int]:
        """The positions of the images whose whole path this is, in any spelling."""
        return self._by_name.get(loose(path), [])

    def guesses(self, path: str) -> list[int]:
        """Those that match a part of it. None do if its folder is here and the image is not."""
        if upload := _UPLOAD.search(path):
            name = _bare(loose(unquote(upload[1])))
            rows = self._by_stem.get(_stem(name), [])
            return [row for row in rows if _bare(posixpath.basename(self._names[row])) == name]
        return self._by_ending(path) or self._by_numbers(path)

    def _by_numbers(self, path: str) -> list[int]:
        """A spreadsheet holds the id 00042, or the folder 007, as a number."""
        return self._unpadded.get(_without_zeros(loose(path)), [])

    def _by_ending(self, path: str) -> list[int]:
        folder, _, name = _comparable(path).rpartition("/")
        if not folder and not is_from_elsewhere(path):
            exported = _ROBOFLOW.fullmatch(name)
            return self._named(name) or (self._named(exported.expand(r"\1.\2")) if exported else [])
        root, within = self._split(folder)
        if not root or is_from_elsewhere(path) or root.split("/")[-1] == self._root[-1]:
            if root in self._other_roots:
                return []
            if (rows := self._by_name.get(posixpath.join(within, name), [])) or root:
                return rows
            return [row for row in self._named(name) if self._folder_of(row) == within]
        here = "/".join(self._root)
        places = ((row, f"{here}/{self._folder_of(row)}".rstrip("/")) for row in self._named(name))
        return [row for row, place in places if place.endswith(f"/{folder}")]

    def has_folder(self, path: str) -> bool:
        """Whether its last part is the name of a folder on the way to an image."""
        return _without_zeros(posixpath.basename(loose(path))) in self._folder_names

    def rule_out_neighbours(self, paths: Iterable[str]) -> None:
        """Learn from a table's paths which of them lie beside the folder of images, not in it.

        If the images are `site1` and a table has `D:/x/site1/1.jpg`, then its `D:/x/site2/1.jpg`
        is another image.
        """
        elsewhere = (path.replace("\\", "/") for path in paths if is_from_elsewhere(path))
        samples = {posixpath.dirname(path): path for path in elsewhere}.values()
        roots = {self._split(posixpath.dirname(_comparable(path)))[0] for path in samples}
        shared = {root: self._shared_end(root) for root in roots}
        most = max(shared.values(), default=0)
        for ours in (root for root in roots if shared[root] == most > 0):
            for other in (root for root in roots if shared[root] < shared[ours]):
                parts = ours.split("/"), other.split("/")
                if len(parts[0]) == len(parts[1]) and sum(map(str.__ne__, *parts)) == 1:
                    self._other_roots.add(other)

    def _shared_end(self, folder: str) -> int:
        alike = map(str.__eq__, reversed(folder.split("/")), reversed(self._root))
        return sum(takewhile(bool, alike))

    def _split(self, folder: str) -> tuple[str, str]:
        """Where the folder of images would end: before the longest tail that is a folder in it."""
        parts = folder.split("/")
        tails = (at for at in range(len(parts)) if "/".join(parts[at:]) in self._folders)
        start = next(tails, len(parts))
        return "/".join(parts[:start]), "/".join(parts[start:])

    def _named(self, name: str) -> list[int]:
        rows = self._by_stem.get(_stem(name), [])
        named = [row for row in rows if posixpath.basename(self._names[row]) == name]
        return named or self._by_stem.get(_bare(name), [])

    def _folder_of(self, row: int) -> str:
        return self._names[row].rpartition("/")[0]

    @cached_property
    def _names(self) -> list[str]:
        return [loose(name) for name in self._given]

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _grouped(self._names)

    @cached_property
    def _by_stem(self) -> dict[str, list[int]]:
        return _grouped(map(_stem, self._names))

    @cached_property
    def _folders(self) -> set[str]:
        return {loose(x) for x in {name.rpartition("/")[0] for name in self._given} if x}

    @cached_property
    def _folder_names(self) -> set[str]:
        parts = (part for path in self._folders for part in path.split("/"))
        return set(map(_without_zeros, (*self._root, *parts)))

    @cached_property
    def _unpadded(self) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for row, name in enumerate(self._names):
            stem = posixpath.splitext(name)[0]
            for key in {*map(_without_zeros, (name, stem, posixpath.basename(stem)))}:
                groups[key].append(row)
        return dict(groups)


def _without_zeros(path: str) -> str:
    return _PADDED.sub(r"\1", path)


def _comparable(path: str) -> str:
    if is_from_elsewhere(path):
        path = unquote(path.replace("/?d=", "/")).partition("?")[0]
    return loose(unicodedata.normalize("NFKC", path).rstrip("."))  # as people type names


def _stem(path: str) -> str:
    """What is left of a file's name in another tool's hands."""
    name = path.rpartition("/")[2]
    return _bare(name.rpartition(".")[0] or name)


def _bare(name: str) -> str:
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _grouped(keys: Iterable[str]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for row, key in enumerate(keys):
        groups[key].append(row)
    return dict(groups)
