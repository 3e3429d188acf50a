"""Reading from a bucket, through a copy in the cache that is brought up to date on each use."""

import filecmp
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ulda_jax._base import housekeeping
from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike, as_path, cache_dir, fingerprint, in_bucket
from ulda_jax.images.file_types import is_clutter

_REQUESTS_AT_A_TIME = 16


def local_copy(path: PathLike) -> Path:
    """A local path as it is. Of a file or folder in a bucket, only what has changed is fetched."""
    remote = as_path(path)
    if not in_bucket(remote):
        return remote
    import filelock

    if not remote.exists():
        raise UldaError(f"{remote} does not exist.")
    entry = cache_dir("buckets") / fingerprint([], str(remote))
    with housekeeping.writing():
        entry.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(entry / ".lock"), ThreadPoolExecutor(_REQUESTS_AT_A_TIME) as pool:
            level = [(remote, entry / remote.name)]
            while level:
                level = [pair for pairs in pool.map(_update, level) for pair in pairs]
    housekeeping.mark_used(entry)
    housekeeping.tidy(keep=entry)
    return entry / remote.name


def _update(pair: tuple[Any, Path]) -> list[tuple[Any, Path]]:
    """Update a file, or a folder's list of names. Returns what is within that folder."""
    remote, local = pair
    status = remote.stat()
    if local.exists() and local.is_dir() != status.is_directory:
        housekeeping.remove(local)
    if not status.is_directory:
        _fetch(remote, local, status.length, status.mtime)
        return []
    local.mkdir(exist_ok=True)
    # A bucket may list a folder within itself, as an empty object.
    children = {c.name: c for c in remote.iterdir() if c != remote and not is_clutter(c.name)}
    for gone in [child for child in local.iterdir() if child.name not in children]:
        housekeeping.remove(gone)
    return [(child, local / name) for name, child in children.items()]


def _fetch(remote: Any, local: Path, length: int, mtime: int) -> None:
    """Where the bucket gives no times, an unchanged file is fetched, and the old copy kept."""
    old = local.stat() if local.exists() else None
    if old and mtime and (old.st_size, old.st_mtime) == (length, mtime):
        return
    draft = local.with_name(f".{local.name[:200]}.part")
    with remote.open("rb") as source, draft.open("wb") as target:
        shutil.copyfileobj(source, target)
    if old and not mtime and filecmp.cmp(draft, local, shallow=False):
        draft.unlink()
        return
    if mtime:
        os.utime(draft, (mtime, mtime))
    draft.replace(local)
