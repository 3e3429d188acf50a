"""Finding the pictures that events speak of, whatever their files are called now."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images import survey
from ulda_jax.images.folders import Folder, files_of
from ulda_jax.images.identity import look_alike, perceptual_hashes
from ulda_jax.importers.names import ImageIndex
from ulda_jax.record.events import DIGEST_LENGTH, Picture, timestamp

Hashes = Mapping[str, tuple[str, str]]
"""By digest, a picture's perceptual hash and the time that it was taken."""


class Locator:
    """Knows one state of a folder. Paths that are not in it may be relative to `table`."""

    def __init__(self, folder: Folder, table: Path, progress: Progress = silent) -> None:
        self.folder, self.images = folder, ImageIndex(folder.entries)
        self._table, self._progress = table, progress
        self._digests: dict[str, str] = {}
        self._names: dict[Picture, str] = {}
        self._gone: dict[str, str] = {}  # the digest that each name of a lost picture stands for

    def digests(self, names: Iterable[str]) -> list[str]:
        """Empty for an image that is gone or cannot be read."""
        names = list(names)
        new = [e for n in {*names} - self._digests.keys() if (e := self.images.entry(n))]
        for entry, facts in zip(
            new, survey.facts_of(new, self._progress) if new else (), strict=True
        ):
            self._digests[entry.name] = _digest(facts)
        return [self._digests.get(name, "") for name in names]

    @cached_property
    def folder_digests(self) -> dict[str, str]:
        """Of every image in the folder that can be read."""
        return {name: digest[:DIGEST_LENGTH] for name, digest in self.full_digests().items()}

    def full_digests(self) -> dict[str, str]:
        pairs = zip(self.folder.entries, self.folder.facts(self._progress), strict=True)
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
        names, home = list(names), f"{Path(self._table).parent.resolve()}/"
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
                name = f"{name} (gone {picture.digest[:6]})"
            self._names[picture] = name
        return self._names

    def _place(self, path: str) -> str:
        """If an image is gone, a namesake in another folder must not stand in for it."""
        try:
            found = None if path in self.images.by_name else self.images.find(path, self._table)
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
        since, times = min(hashes[x.digest][1] for x in places), {}
        entries = {e.name: e for name in places.values() if (e := self.images.entry(name))}
        for entry in [*self.folder.entries, *entries.values()]:
            times[entry.name] = written, changed = _times(files_of([entry]))
            if max(written, changed) >= since:
                entries[entry.name] = entry
        looks = perceptual_hashes(list(entries.values()))
        names, same = list(looks), {look: name for name, look in looks.items()}
        nearest = look_alike([hashes[x.digest][0] for x in places], list(looks.values()))
        for (picture, place), row in zip(places.items(), nearest, strict=True):
            look, taken_at = hashes[picture.digest]
            if look in same:
                self._names[picture] = place if looks.get(place) == look else same[look]
            elif row is not None and times[names[row]][0] > taken_at:  # or it is the next frame
                self._names[picture] = names[row]


def _digest(facts: survey.Facts) -> str:
    return "" if facts.kind == survey.UNREADABLE else facts.digest.hex()[:DIGEST_LENGTH]


def _times(files: list[Path]) -> tuple[str, str]:
    """When a file was last written, and when it was last changed in any way."""
    try:
        status = files[0].stat()
    except (OSError, IndexError):
        return "", ""
    return timestamp(status.st_mtime), timestamp(status.st_ctime)
