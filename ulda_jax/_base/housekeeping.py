"""Keeping the cache whole, within its size, and free of what killed processes left.

An entry is a file or folder directly inside one of `_KINDS`. Its time of change is its last use.
"""

import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import cache_dir
from ulda_jax._base.locks import locked

DEFAULT_LIMIT_GB = 20
_KINDS = ("archives", "buckets", "compiled", "features", "images", "survey")
# Another command may still need these files by name. Other entries are held open while in use.
_READ_BY_NAME, _SPARED_SECONDS = ("archives", "buckets"), 24 * 3600
_MOMENT_SECONDS = 60
_DRAFT, _SEAL, _JOURNAL = ".draft-", ".seal", "-journal"


def limit_bytes() -> int:
    """Read the cache's limit from `$ULDA_CACHE_GB`.

    Returns:
        The limit in bytes.
    """
    text = os.environ.get("ULDA_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    try:
        return max(0, int(float(text) * 1e9))
    except (ValueError, OverflowError) as error:
        raise UldaError(f"ULDA_CACHE_GB must be a number of gigabytes, not {text}.") from error


def cannot_write(cause: object) -> UldaError:
    """Word the error for a cache that cannot be written.

    Args:
        cause: What the system said.

    Returns:
        The error to raise.
    """
    return UldaError(
        f"Cannot write to the cache in {cache_dir('')}: {cause}. Set XDG_CACHE_HOME to a folder "
        "that is writable and has room."
    )


@contextmanager
def writing() -> Iterator[None]:
    """Blame the cache for a system error that names no file of the user's.

    Returns:
        A context within which such an error becomes a `UldaError`.
    """
    try:
        yield
    except OSError as error:
        named, root = Path(os.fsdecode(error.filename or cache_dir(""))), cache_dir("")
        if named.is_relative_to(root) or root.is_relative_to(named):
            raise cannot_write(error.strerror or error) from error
        raise


def mark_used(entry: Path) -> None:
    """Put an entry last in the line for removal.

    Args:
        entry: Its file or folder.
    """
    with suppress(OSError):  # a cache that is read-only can still be read
        os.utime(entry)


def cached_folder(
    kind: str,
    key: str,
    build: Callable[[Path], None],
    outdated: Callable[[Path], bool] = lambda _: False,
) -> Path:
    """Get a folder from the cache, building it if it is absent or has changed since it was made.

    Args:
        kind: The part of the cache.
        key: The entry's name in it.
        build: Fills an empty folder.
        outdated: Tells whether a whole entry must be built again.

    Returns:
        The folder.
    """
    folder = cache_dir(kind) / key
    if (sealed := _is_sealed(folder)) and outdated(folder):
        remove(folder)
        sealed = False
    if not sealed:
        with writing(), _draft(folder) as draft:
            tidy()
            build(draft)
            (draft / _SEAL).write_text(_seal(draft))
            # One that another process finished first is as good as ours.
            if not _is_sealed(folder):
                remove(folder)
                try:
                    draft.rename(folder)
                except OSError:
                    if not _is_sealed(folder):
                        raise
        tidy(keep=folder)
    mark_used(folder)
    return folder


def tidy(keep: Path | None = None) -> None:
    """Remove abandoned drafts, then the entries longest unused, until the rest fit the limit.

    Args:
        keep: An entry that must stay.
    """
    entries = []
    for entry in (entry for kind in _KINDS for entry in cache_dir(kind).glob("*")):
        with suppress(OSError):  # another process may be tidying too
            if entry.name.startswith(_DRAFT):
                _remove_if_abandoned(entry)
            elif not entry.name.endswith(_JOURNAL):
                entries.append((entry.stat().st_mtime, _size(entry), entry))
            elif not entry.with_name(entry.name.removesuffix(_JOURNAL)).exists():
                remove(entry)  # SQLite clears it otherwise
    excess = sum(size for _, size, _ in entries) - limit_bytes()
    for used, size, entry in sorted(entries):
        in_use = entry.parent.name in _READ_BY_NAME and time.time() - used < _SPARED_SECONDS
        if excess > 0 and entry != keep and not in_use:
            remove(entry)
            excess -= size


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    """Its lock is held while it is built, and a dead process holds none."""
    draft = folder.with_name(f"{_DRAFT}{uuid.uuid4().hex[:12]}")
    try:
        with locked(draft.with_suffix(".lock")):
            draft.mkdir()
            yield draft
    finally:
        remove(draft)
        remove(draft.with_suffix(".lock"))


def _remove_if_abandoned(entry: Path) -> None:
    """`entry` is a draft, its lock, or the lease that stands in for that lock."""
    draft = entry.with_name("." + entry.name[1:].partition(".")[0])
    lock, lease = draft.with_suffix(".lock"), draft.with_suffix(".lock.lease")
    # A new lock's owner may be about to take it, and asking for a live lease takes long.
    for file in (lease,) if entry == draft else (entry, lease):
        if file.exists() and time.time() - file.stat().st_mtime < _MOMENT_SECONDS:
            return
    with suppress(UldaError):
        with locked(lock, busy="in use"):
            remove(draft)
        remove(lock)


def remove(entry: Path) -> None:
    """Delete what can be deleted of an entry.

    Args:
        entry: Its file or folder.
    """
    if entry.is_dir():
        shutil.rmtree(entry, ignore_errors=True)
    else:
        with suppress(OSError):
            entry.unlink()


def _statuses(folder: Path) -> list[os.stat_result]:
    return [
        os.lstat(f"{parent}/{name}")
        for parent, _, names in os.walk(folder)
        for name in names
        if (parent, name) != (str(folder), _SEAL)
    ]


def _seal(folder: Path) -> str:
    """Its size, and two more numbers that change when a file in it is lost, cut or written to."""
    statuses = _statuses(folder)
    times = sum(status.st_mtime_ns for status in statuses)
    return f"{sum(status.st_size for status in statuses)} {len(statuses)} {times}"


def _is_sealed(folder: Path) -> bool:
    try:
        return (folder / _SEAL).read_bytes() == _seal(folder).encode()
    except OSError:
        return False


def _size(entry: Path) -> int:
    if not entry.is_dir():
        return entry.stat().st_size
    try:
        return int((entry / _SEAL).read_bytes().split()[0])
    except (OSError, ValueError, IndexError):
        return sum(status.st_size for status in _statuses(entry))
