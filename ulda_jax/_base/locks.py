"""Locks between processes that a killed holder never leaves stuck.

The system frees a dead process's `flock`. A bucket has none, nor have some clusters' file systems,
so there the lock is a lease: its holder keeps renewing it, and one that stands still is taken over.
"""

import errno
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ulda_jax._base.bucket_path import BucketPath
from ulda_jax._base.errors import UldaError

LEASE_SECONDS = 20.0
_RENEWALS = 4  # within one lease
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)


@contextmanager
def locked(path: Path, busy: str = "") -> Iterator[Callable[[], None]]:
    """Keep other processes out of a block, on this machine or any other that sees `path`.

    Args:
        path: The lock's own file, local or in a bucket. Its folder is made if need be.
        busy: The message of a `UldaError` to raise if another holds the lock. Default: wait.

    Returns:
        A context manager. It gives a function that raises `UldaError` if a lease was lost, as it
        can be in a long outage: call it before a write.
    """
    if isinstance(path, BucketPath):
        with _BucketLease(path).held(busy) as check:
            yield check
        return
    import filelock  # slow to import

    path.parent.mkdir(parents=True, exist_ok=True)
    lock: filelock.BaseFileLock
    try:
        try:
            lock = filelock.FileLock(path, fallback_to_soft=False, thread_local=False)
            lock.acquire(blocking=not busy)
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            lock = filelock.SoftFileLease(
                f"{path}.lease", lease_duration=LEASE_SECONDS, thread_local=False
            )
            lock.acquire(timeout=1.25 * LEASE_SECONDS if busy else -1)
    except filelock.Timeout as error:
        raise UldaError(busy) from error

    def check_lease() -> None:
        if isinstance(lock, filelock.SoftFileLease) and lock.compromise:
            raise _lost(path)

    try:
        yield check_lease
    finally:
        lock.release()


def _lost(path: object) -> UldaError:
    return UldaError(f"Another process has taken over {path}, so this one has stopped.")


class _BucketLease:
    """Every write names the generation that it replaces, so of two writers only one succeeds."""

    def __init__(self, path: BucketPath) -> None:
        self._path, self._token = path, uuid.uuid4().hex.encode()
        self._writing = threading.Lock()

    @contextmanager
    def held(self, busy: str) -> Iterator[Callable[[], None]]:
        self._acquire(busy)
        released = threading.Event()
        threading.Thread(target=self._renew_until, args=(released,), daemon=True).start()
        try:
            yield self._check
        finally:
            released.set()
            with self._writing, suppress(OSError):  # it then runs out by itself
                if generation := self._own_generation():
                    self._path.unlink(if_generation=generation)

    def _current_generation(self) -> int:
        try:
            return self._path.stat().generation
        except FileNotFoundError:
            return 0

    def _own_generation(self) -> int:
        """0 if the lease is not ours. The token tells even where a write's reply was lost."""
        generation = self._current_generation()
        with suppress(FileNotFoundError):
            return generation if self._path.read_bytes() == self._token else 0
        return 0

    def _replace(self, generation: int) -> bool:
        with suppress(FileExistsError):
            self._path.write_bytes(self._token, if_generation=generation)
            return True
        return bool(self._own_generation())

    def _acquire(self, busy: str) -> None:
        """Time is measured here alone, since two machines' clocks may differ."""
        seen, since = 0, time.monotonic()
        while True:
            expired = time.monotonic() - since > LEASE_SECONDS
            if (not seen or expired) and self._replace(seen):
                return
            if (generation := self._current_generation()) != seen:
                if busy and seen and generation:
                    raise UldaError(busy)
                seen, since = generation, time.monotonic()
            time.sleep(LEASE_SECONDS / 40)

    def _check(self) -> None:
        with self._writing:
            if not self._own_generation():
                raise _lost(self._path)

    def _renew_until(self, released: threading.Event) -> None:
        while not released.wait(LEASE_SECONDS / _RENEWALS):
            with self._writing, suppress(OSError):
                if generation := self._own_generation():
                    self._replace(generation)
