"""Noticing that images were added or removed, at a small part of the cost of a scan."""

import os
import time
from pathlib import Path

from ulda_jax._base.files import PathLike, in_bucket
from ulda_jax.labelling.project import Project

_CLOCK_SECONDS = 2  # by which a file system may round its times


class FolderWatcher:
    """Make it before the folder is first scanned."""

    def __init__(self, images: PathLike) -> None:
        self._root = None if in_bucket(images) else Path(images).expanduser()
        self._started = time.time() - _CLOCK_SECONDS
        self._names: int | None = None

    def check(self, project: Project) -> None:
        if not self._root or not self._root.is_dir():  # a bucket or an archive
            project.rescan()
            return
        names, newest = _listing(self._root)
        changed = newest > self._started if self._names is None else names != self._names
        if changed or project.features.has_mended():
            project.rescan()
        self._names = names


def _listing(root: Path) -> tuple[int, float]:
    """A hash of the names under `root`, and when the last of its folders changed."""
    names, newest, seen = 0, 0.0, set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        status = Path(folder).stat()
        if (status.st_dev, status.st_ino) in seen:  # a link that loops back
            subfolders.clear()
            continue
        seen.add((status.st_dev, status.st_ino))
        # The label table may lie here too, and is written through a hidden draft.
        names ^= hash((folder, frozenset(name for name in files if not name.startswith("."))))
        newest = max(newest, status.st_mtime)
    return names, newest
