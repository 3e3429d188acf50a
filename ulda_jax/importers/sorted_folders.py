"""Reading corrections from a folder that we sorted predictions into."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import parse_versioned
from ulda_jax.images.folders import files_of, scan
from ulda_jax.importers.spellings import tidy_label

SORTED_RECORD = ".sorted.json"
"""Lies in such a folder. `docs/formats.md` lists its fields."""
SORTED_VERSION = 1


class Moved(NamedTuple):
    file: Path
    path: str  # of the image that it stands for, if we placed it
    label: str
    given: str  # the user's own label, if we placed it under that


def file_version(file: Path) -> list[int]:
    """What a file keeps when it is renamed or moved, and loses when it is edited."""
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]


def moved_images(root: Path) -> list[Moved]:
    """The images that the user moved, added or had labelled. The rest are only predictions."""
    record = parse_versioned((root / SORTED_RECORD).read_bytes(), root, SORTED_VERSION)
    files, classes = record.get("files", {}), record.get("classes", {})
    by_name: dict[object, list[str]] = {}
    for name, placed in files.items():
        for key in (name.partition("/")[2], tuple(placed.get("copy", ()))):
            by_name.setdefault(key, []).append(name)
    entries = [entry for entry in scan(root).entries if entry.label]
    found, moves = [], Counter[tuple[str, str]]()
    for entry, file in zip(entries, files_of(entries), strict=True):
        now = _top(entry.name)
        fitting = by_name.get(file.name) or by_name.get(tuple(file_version(file)), [])
        name = min(fitting, key=lambda name: _top(name) != now, default="")
        was, placed = _top(name), files.get(name, {})
        moves[was, now] += 1
        if was != now or placed["given"]:
            path = placed["path"] if len(fitting) == 1 or name == entry.name else ""
            given = classes.get(was, "") if placed.get("given") else ""
            found.append(Moved(file, path, classes.get(now) or tidy_label(now), given))
    _refuse_renamed(root, moves)
    warn(
        f"{root} holds predictions: of its {len(entries):,} images, only the {len(found):,} that "
        f"you moved, added or labelled count as labels. If you checked them all, delete "
        f"{root / SORTED_RECORD}."
    )
    return found


def _top(name: str) -> str:
    return name.partition("/")[0]


def _refuse_renamed(root: Path, moves: Counter[tuple[str, str]]) -> None:
    """Moving every image out of a folder leaves it empty. Renaming it does not."""
    for was, now in moves:
        emptied = (root / was).is_dir() and not any(there == was for _, there in moves)
        if was and not (moves[was, was] or moves[now, now] or emptied):
            raise UldaError(
                f"In {root}, the folder {was} seems to have been renamed {now}, which does not "
                f"make its predictions labels. Rename it back. If you checked all its images, "
                f"make an empty folder {was} beside it."
            )
