"""Finding the images in a folder or an archive, and accounting for the other files."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any

from PIL import Image

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images import file_types
from ulda_jax.images.archives import BadArchive, is_archive, left_out_of, unpack
from ulda_jax.images.boxes import Layout
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.decoding import Entry
from ulda_jax.images.file_types import is_clutter
from ulda_jax.images.in_memory import named_contents
from ulda_jax.images.reading import Content
from ulda_jax.images.reports import report_skipped
from ulda_jax.images.survey import Facts, facts_of

WRITTEN_FILES = ".ulda_files.json"  # lists the results that we wrote into a folder

Images = PathLike | Iterable[Any] | Image.Image
"""A folder, an archive or one file; a list of paths, PIL images or arrays; or a uint8 array."""
Found = tuple[str, Path | str]
"""A name, and its image file or the reason why it is left out."""


@dataclass(frozen=True, eq=False, repr=False)
class Folder:
    """A folder as it was when scanned. It stands for its path, and is not walked again."""

    path: str
    entries: list[Entry]
    skipped: dict[str, str]
    _facts: list[Facts] = field(default_factory=list)
    numbered: bool = False  # whether the names are positions in a list or an array
    layout: Layout | None = None  # if the entries are regions of the images

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path

    def facts(self, progress: Progress = silent) -> list[Facts]:
        """Survey the images, the first time that this is called.

        Args:
            progress: Told how many files have been read.

        Returns:
            The digest and kind of each entry.
        """
        if not self._facts:
            self._facts[:] = facts_of(self.entries, progress)
        return self._facts


def canonical(name: str) -> str:
    """Give a path one spelling on every system. macOS stores accents as separate characters.

    Args:
        name: As a file system or a table has it.

    Returns:
        It in Unicode's composed form, with bytes that are no text as escapes.
    """
    if name.isascii():
        return name
    raw = name.encode(errors="surrogateescape")
    return unicodedata.normalize("NFC", raw.decode(errors="backslashreplace"))


def scan(images: Images) -> Folder:
    """List images without opening them, but for files whose names do not tell what they are.

    Args:
        images: A folder, an archive or one file; a list of paths, PIL images or arrays; or a uint8
            array `[N,H,W]` or `[N,H,W,C]`.

    Returns:
        A folder's images are named and sorted by their path from it, and labelled by their
        folder. A list keeps its order. Paths in it are their own names, and other images are
        named by their position.
    """
    if isinstance(images, Folder):
        return images
    named: Iterable[tuple[str, Content | str]]
    if isinstance(images, str | os.PathLike):
        origin, named, numbered = os.fspath(images), _listing(images), False
    else:
        contents, numbered = named_contents(images)
        origin, named = "the list of images", contents.items()
    entries, skipped = [], {}
    for name, what in named:
        if isinstance(what, str):
            skipped[name] = what
        else:
            entries.append(Entry(name, name.rpartition("/")[0], what))
    if not entries:
        if skipped:
            report_skipped(origin, 0, skipped)
        raise UldaError(f"{origin} holds 0 images.")
    return Folder(origin, entries, skipped, numbered=numbered)


def _listing(path: PathLike) -> list[Found]:
    root = local_copy(path)
    if not root.exists():
        raise UldaError(f"{os.fspath(path)} does not exist.")
    if root.is_dir():
        found = walk(root)
    elif is_archive(root.name):
        found = _members(root, "")
    else:
        found = iter([(root.name, root)]) if root.is_file() else iter([])
    named = [(canonical(name), what) for name, what in found]
    if len(dict(named)) < len(named):  # two spellings of one name may both exist
        named.sort(key=lambda pair: str(pair[1]))
    return sorted(named, key=itemgetter(0))


def find_images(images: Images) -> list[Entry]:
    """List images as `scan` does, with no account of the other files.

    Args:
        images: As `scan` takes them.

    Returns:
        An entry for each image.
    """
    return scan(images).entries


def walk(
    folder: Path, prefix: str = "", above: frozenset[Path] = frozenset(), open_archives: bool = True
) -> Iterator[Found]:
    """Go through a folder and all below it, in the file system's order.

    Args:
        folder: Where to start.
        prefix: What to put before each name.
        above: The real paths of the folders that led here. A link back to one is not followed.
        open_archives: Whether to look into archives.

    Returns:
        Each image, and each other file that is neither clutter nor a note.
    """
    real = folder.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in above):
        return
    with os.scandir(folder) as listing:
        children = {child.name: child for child in listing}
    if above and (WRITTEN_FILES in children or {"run.json", "metrics.jsonl"} <= children.keys()):
        return  # results of ours, whose plots are not data
    for child in (child for child in children.values() if not is_clutter(child.name)):
        path, name = folder / child.name, prefix + child.name
        looks_like_image = file_types.suffix_of(child.name) in file_types.IMAGE_SUFFIXES
        try:
            if path.is_dir() if child.is_symlink() else child.is_dir():
                yield from walk(path, f"{name}/", above | {real}, open_archives)
            elif looks_like_image:
                yield name, path
            elif file_types.is_note(child.name):
                continue
            elif not path.is_file():
                yield name, "a broken link, or no ordinary file"
            elif not is_archive(child.name):
                if (reason := file_types.why_not_an_image(path)) != "":
                    yield name, reason or path
            elif open_archives:
                yield from _members(path, f"{name}/")
            else:
                yield name, "an archive within an archive; unpack the outer one"
        except BadArchive as error:
            yield name, error.reason
        except OSError as error:
            yield name, error.strerror or str(error)


def _members(archive: Path, prefix: str) -> Iterator[Found]:
    folder = unpack(archive)
    yield from walk(folder, prefix, open_archives=False)
    for name, reason in left_out_of(folder).items():
        if not any(map(is_clutter, name.split("/"))) and not file_types.is_note(name):
            yield prefix + name, reason


def files_of(entries: Iterable[Entry]) -> list[Path]:
    """List the files of some images.

    Args:
        entries: The images.

    Returns:
        The paths of those that are not in memory.
    """
    return [entry.content for entry in entries if isinstance(entry.content, Path)]


def class_folders(labels: Iterable[str]) -> dict[str, str]:
    """Give each folder of images its class: `cat/batch2` is `cat`, beside `cat` or `dog`.

    Classes lie as deep as the shallowest of these folders, so `alphabet/letter` stays whole where
    all are of that form.

    Args:
        labels: The folders that hold images.

    Returns:
        The class of each.
    """
    folders = set(labels)
    level = min((folder.count("/") + 1 for folder in folders if folder), default=1)
    return {folder: "/".join(folder.split("/")[:level]) for folder in folders}
