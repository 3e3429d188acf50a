"""Finding the pictures that events speak of, whatever their files are called now."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images import survey
from ulda_jax.images.boxes import Box, split_name, whole_of
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import Folder
from ulda_jax.images.identity import look_alike, perceptual_hashes
from ulda_jax.importers.names import ImageIndex
from ulda_jax.record.events import DIGEST_LENGTH, Picture, timestamp

GONE = " (gone "  # in the name of a lost picture whose path another has taken

Hashes = Mapping[str, tuple[str, str]]
"""By digest, a picture's perceptual hash and the time that it was taken."""


class Locator:
    """Knows one state of a folder. Paths that are not in it may be relative to `table`."""

    def __init__(self, folder: Folder, table: Path, progress: Progress = silent) -> None:
        self.folder, self.images = folder, ImageIndex(folder.entries)
        self.table, self.progress = table, progress
        self._digests: dict[str, str] = {}
        self._names: dict[Picture, str] = {}
        self._gone: dict[str, str] = {}  # the digest that each name of a lost picture stands for

    def digests(self, names: Iterable[str]) -> list[str]:
        """Empty for an image that is gone or cannot be read."""
        names = list(names)
        unknown = dict.fromkeys(name for name in names if name not in self._digests)
        if new := [entry for name in unknown if (entry := self.images.entry(name))]:
            digests = map(_digest, survey.facts_of(new, self.progress))
            self._digests.update(zip((entry.name for entry in new), digests, strict=True))
        return [self._digests.get(name, "") for name in names]

    def hashes(self, names: Iterable[str]) -> dict[str, str]:
        """By digest, the perceptual hashes of some images."""
        looks = perceptual_hashes([e for name in {*names} if (e := self.images.entry(name))])
        return dict(zip(self.digests(looks), looks.values(), strict=True))

    @cached_property
    def folder_digests(self) -> dict[str, str]:
        """Of every image in the folder that can be read."""
        return {name: digest[:DIGEST_LENGTH] for name, digest in self.full_digests().items()}

    def full_digests(self) -> dict[str, str]:
        pairs = zip(self.folder.entries, self.folder.facts(self.progress), strict=True)
        return {entry.name: facts.digest.hex() for entry, facts in pairs if _digest(facts)}

    @cached_property
    def copies(self) -> dict[str, list[str]]:
        """The names that each digest has in the folder."""
        found = defaultdict(list)
        for name, digest in self.folder_digests.items():
            found[digest].append(name)
        return dict(found)

    def pictures(self, names: Iterable[str]) -> list[Picture]:
        """An image beside the table goes by its path from there, so that both may be moved."""
        names, home = list(names), f"{Path(self.table).parent.resolve()}/"
        paths = (n if n in self.images.by_name else n.removeprefix(home) for n in names)
        pictures = list(map(Picture, paths, self.digests(names)))
        self._names.update(zip(pictures, names, strict=True))
        return pictures

    def names(self, pictures: Collection[Picture], hashes: Hashes) -> Mapping[Picture, str]:
        """Each picture's name now. One that is gone gets a name that no image has."""
        places = {x: self._place(x.path) for x in pictures if x not in self._names}
        digests, moved = self.digests(places.values()), []
        for (picture, name), digest in zip(places.items(), digests, strict=True):
            # A file that cannot be read is no other picture.
            if picture.digest in ("", digest) or (not digest and self.images.entry(name)):
                self._names[picture] = name
            else:
                moved.append(picture)
        if lost := self._find_by_content(sorted(moved)):
            self._find_by_looks({x: places[x] for x in lost if x.digest in hashes}, hashes)
        for picture in (x for x in lost if x not in self._names):
            taken = self.images.entry(name := places[picture])
            if taken or self._gone.setdefault(name, picture.digest) != picture.digest:
                name = f"{name}{GONE}{picture.digest[:6]})"
            self._names[picture] = name
        return self._names

    def _place(self, path: str) -> str:
        """If an image is gone, a namesake in another folder must not stand in for it."""
        try:
            found = None if path in self.images.by_name else self.images.find(path, self.table)
        except UldaError:
            return path
        return found.name if found and not found.guessed else path

    def _find_by_content(self, moved: list[Picture]) -> list[Picture]:
        """Returns those that it cannot find. A file's copies are shared out among its answers."""
        taken = set(self._names.values()) if moved else set()
        for picture in moved:
            if names := self.copies.get(picture.digest):
                self._names[picture] = min(names, key=taken.__contains__)
                taken.add(self._names[picture])
        return [picture for picture in moved if picture not in self._names]

    def _find_by_looks(self, places: dict[Picture, str], hashes: Hashes) -> None:
        """Find pictures whose files were saved again, as an edit to their metadata does."""
        if not places:
            return
        since, boxes = min(hashes[x.digest][1] for x in places), {_box(x.path) for x in places}
        entries = {e.name: e for name in places.values() if (e := self.images.entry(name))}
        others = (entry for entry in self.folder.entries if _box(entry.name) in boxes)
        entries |= {entry.name: entry for entry in others if max(_times(entry)) >= since}
        # A region's answer never passes to another box, however like it that looks.
        looks, lost = defaultdict[Box | None, dict[str, str]](dict), defaultdict(list)
        for name, look in perceptual_hashes(list(entries.values())).items():
            looks[_box(name)][name] = look
        for picture in places:
            lost[_box(picture.path)].append(picture)
        for box, pictures in lost.items():
            names, same = list(looks[box]), {look: name for name, look in looks[box].items()}
            nearest = look_alike([hashes[x.digest][0] for x in pictures], [*looks[box].values()])
            for picture, row in zip(pictures, nearest, strict=True):
                (look, taken_at), place = hashes[picture.digest], places[picture]
                if look in same:
                    self._names[picture] = place if looks[box].get(place) == look else same[look]
                elif row is not None and _times(entries[names[row]])[0] > taken_at:
                    self._names[picture] = names[row]  # one written before is the next frame


def _box(name: str) -> Box | None:
    return split_name(name)[1]


def _digest(facts: survey.Facts) -> str:
    return "" if facts.kind == survey.UNREADABLE else facts.digest.hex()[:DIGEST_LENGTH]


def _times(entry: Entry) -> tuple[str, str]:
    """When its file was last written, and when that was last changed in any way."""
    if isinstance(file := whole_of(entry.content), Path):
        with suppress(OSError):
            status = file.stat()
            return timestamp(status.st_mtime), timestamp(status.st_ctime)
    return "", ""
