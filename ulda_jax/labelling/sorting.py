"""A folder per class, of links to the images or copies of them."""

import filecmp
import os
import re
import shutil
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import cache_dir, in_bucket, parse_versioned, write_json
from ulda_jax.images.decoding import Entry
from ulda_jax.images.file_types import is_clutter, is_note
from ulda_jax.images.folders import Folder, files_of
from ulda_jax.importers.sorted_folders import SORTED_RECORD, SORTED_VERSION, file_version
from ulda_jax.labelling.predictions import Prediction

_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]|^[.~ ]|[. ]$')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.IGNORECASE)  # on Windows
_UNFINISHED = ".unfinished"
_LONGEST = 200  # bytes, which leaves room for a number within the usual 255


def check_sortable(folder: Path, source: Folder, table: Path) -> None:
    """The folder is new, empty, or as an earlier sort left it."""
    images = Path(source.path).expanduser()
    if source.layout:
        raise UldaError("Regions have no files of their own to sort into folders.")
    if in_bucket(folder):
        raise UldaError(f"{folder} is in a bucket. Give a local folder to sort into.")
    if folder.resolve().is_relative_to(images.resolve()):
        raise UldaError(f"{folder} is among the images, which would then be read twice.")
    for path in (images, table):
        if Path(path).parent.resolve().is_relative_to(folder.resolve()):
            raise UldaError(f"{folder} is for the classes' folders alone, but {path} is in it.")
    _earlier_files(folder)


def sort_into(
    folder: Path, predictions: Iterable[Prediction], entries: Sequence[Entry], *, copy: bool = False
) -> int:
    """Place each image under its class, or under each of its tags. Returns how many were placed.

    An image is copied if `copy` is set, if it came out of an archive, or if links cannot be made.
    """
    sources = dict(zip((entry.name for entry in entries), files_of(entries), strict=True))
    # An image may have been removed since it was predicted.
    there = (p for p in predictions if p.path in sources and sources[p.path].exists())
    wanted = [(label, p) for p in there for label in p.groups]
    folders, names = _Names(), _Names()
    classes = {label: folders.new("", label) for label in sorted({label for label, _ in wanted})}
    plan = {names.new(f"{classes[label]}/", p.path, is_file=True): p for label, p in wanted}

    _clear(folder, sources)
    files: dict[str, dict[str, Any]] = {
        name: {"path": p.path, "given": p.given, "copy": file_version(sources[p.path])}
        for name, p in plan.items()
    }
    record = {
        "format_version": SORTED_VERSION,
        "classes": {name: label for label, name in classes.items()},
        "files": files,
    }
    write_json(folder / SORTED_RECORD, record)  # first, so that a killed sort can run again
    for name in classes.values():
        (folder / name).mkdir(exist_ok=True)
    unpacked = cache_dir("").absolute()
    for name, prediction in plan.items():
        source = sources[prediction.path].absolute()
        if copy or source.is_relative_to(unpacked) or not _link(folder / name, source):
            (folder / _UNFINISHED).unlink(missing_ok=True)  # it may be read-only, as its source was
            Path(shutil.copy2(source, folder / _UNFINISHED)).replace(folder / name)
            files[name]["copy"] = file_version(folder / name)  # some drives round the time
    write_json(folder / SORTED_RECORD, record)
    return len({prediction.path for prediction in plan.values()})


def _clear(folder: Path, sources: Mapping[str, Path]) -> None:
    """Take away an earlier sort, unless one of its copies may be all that is left of an image."""
    earlier = _earlier_files(folder)
    for file, path in earlier.items():
        original = path in sources and sources[path].exists()
        if not file.is_symlink() and not (original and filecmp.cmp(file, sources[path])):
            raise UldaError(
                f"{file} is a copy of an image that is not among these, so {folder} is left alone. "
                "Give a new or empty folder to sort into."
            )
    for file in earlier:
        file.unlink()
    for emptied in {file.parent for file in earlier}:
        if not any(emptied.iterdir()):
            emptied.rmdir()


def _link(link: Path, source: Path) -> bool:
    try:
        link.symlink_to(source)
    except FileExistsError:
        raise
    except OSError:  # Windows without the right to, or a FAT drive
        return False
    return True


def _earlier_files(folder: Path) -> dict[Path, str]:
    """What an earlier sort placed, and from where. Raises if an image was added or changed."""
    if not folder.exists():
        return {}
    if not folder.is_dir():
        raise UldaError(f"{folder} is a file. Give a new or empty folder to sort into.")
    path = folder / SORTED_RECORD
    record = parse_versioned(path.read_bytes(), path, SORTED_VERSION) if path.exists() else {}
    found = {}
    for child in folder.iterdir():
        if is_clutter(child.name):
            continue
        for file in child.iterdir() if child.is_dir() and not child.is_symlink() else [child]:
            if is_clutter(file.name) or is_note(file.name):
                continue
            placed = record.get("files", {}).get(f"{child.name}/{file.name}")
            if not placed or not (file.is_symlink() or placed.get("copy") == file_version(file)):
                raise UldaError(
                    f"{file} is not as we left it, so {folder} is left alone. Give a new or empty "
                    "folder to sort into."
                )
            found[file] = placed["path"]
    return found


class _Names:
    """Names that are safe on any system, and distinct even where letter case is ignored."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, prefix: str, text: str, is_file: bool = False) -> str:
        stem, suffix = os.path.splitext(text) if is_file else (text, "")  # noqa: PTH122
        stem, suffix = (stem, suffix) if suffix[1:].isalnum() and len(suffix) < 9 else (text, "")
        encoded = unicodedata.normalize("NFC", stem).encode()
        stem = (encoded[-_LONGEST:] if is_file else encoded[:_LONGEST]).decode(errors="ignore")
        stem = _UNSAFE.sub("_", stem)
        if _RESERVED.fullmatch(stem) or is_clutter(stem):
            stem = f"_{stem}"
        name, number = f"{prefix}{stem}{suffix}", 1
        while name.casefold() in self._taken:
            number += 1
            name = f"{prefix}{stem} ({number}){suffix}"
        self._taken.add(name.casefold())
        return name
