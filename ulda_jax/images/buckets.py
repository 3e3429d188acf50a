"""Reading from a bucket, through a copy in the cache that is brought up to date on each use."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ulda_jax._base import housekeeping
from ulda_jax._base.bucket_path import BucketPath, Status
from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike, as_path, cache_dir, fingerprint
from ulda_jax._base.locks import locked
from ulda_jax.images.file_types import is_clutter

_REQUESTS_AT_A_TIME = 16


def local_copy(path: PathLike, only: Callable[[str], bool] = lambda name: True) -> Path:
    """Get a local path to read a file or folder at, wherever it is. Only changes are fetched.

    Args:
        path: A local path, or `gs://…`.
        only: Tells, from a file's path within the folder, whether it is wanted.

    Returns:
        A local path as it is, or the path of a copy in the cache, which is not to be changed.
    """
    remote = as_path(path)
    if not isinstance(remote, BucketPath):
        return remote
    entry = cache_dir("buckets") / fingerprint([], str(remote))
    wanted = _files_of(remote, only)
    with housekeeping.writing(), locked(entry / ".lock"):
        _remove_others(entry, wanted)
        with ThreadPoolExecutor(_REQUESTS_AT_A_TIME) as pool:
            sources = [remote.joinpath(*name.split("/")[1:]) for name in wanted]
            list(pool.map(_fetch, sources, [entry / name for name in wanted], wanted.values()))
        if not wanted:
            (entry / remote.name).mkdir(exist_ok=True)
    housekeeping.mark_used(entry)
    housekeeping.tidy(keep=entry)
    return entry / remote.name


def _files_of(remote: BucketPath, only: Callable[[str], bool]) -> dict[str, Status]:
    """By their paths from `remote`'s parent."""
    try:
        if (status := remote.stat()).generation:
            return {remote.name: status}
    except FileNotFoundError as error:
        raise UldaError(f"{remote} does not exist.") from error
    # An object may have any name, so this also leaves out those such as `../x`.
    files = {
        f"{remote.name}/{name}": status
        for name, status in remote.objects().items()
        if only(name) and all(_is_plain(part) for part in name.split("/"))
    }
    folders = {name.rsplit("/", i)[0] for name in files for i in range(1, name.count("/") + 1)}
    if both := folders & files.keys():
        raise UldaError(f"{remote.parent / min(both)} is both a file and a folder. Rename one.")
    return files


def _is_plain(part: str) -> bool:
    return bool(part) and Path(part).name == part and not is_clutter(part)


def _remove_others(entry: Path, wanted: Mapping[str, Status]) -> None:
    for folder, _, names in os.walk(entry, topdown=False):
        for file in (Path(folder, name) for name in names if not name.startswith(".lock")):
            if file.relative_to(entry).as_posix() not in wanted:
                file.unlink()
        if Path(folder) != entry and not any(Path(folder).iterdir()):
            Path(folder).rmdir()


def _fetch(remote: BucketPath, local: Path, status: Status) -> None:
    """The copy is given the object's time, to the millisecond, by which a change shows."""
    old = local.stat() if local.exists() else None
    if old and old.st_size == status.st_size and abs(old.st_mtime - status.st_mtime) < 1e-4:
        return
    local.parent.mkdir(parents=True, exist_ok=True)
    draft = local.with_name(f".{fingerprint([], local.name)}.part")
    remote.download(draft)
    os.utime(draft, (status.st_mtime, status.st_mtime))
    draft.replace(local)
