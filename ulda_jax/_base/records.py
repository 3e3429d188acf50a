"""Small results that are dear to compute, cached by key in SQLite."""

import sqlite3
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from ulda_jax._base import housekeeping

_KEYS_PER_QUERY = 900
_WAIT_SECONDS = 600
# Only these condemn the file. A quota, for one, is reported as an error of input or output.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_SET_UP = """
    PRAGMA page_size = 16384;
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS records (key BLOB UNIQUE, value BLOB, checksum INTEGER);
"""

T = TypeVar("T")


class Records(NamedTuple):
    """A cache of values by key, in one file.

    Any number of processes and threads may share the file, and anyone may delete it. What is
    lost or damaged reads as absent, and so is computed again.
    """

    path: Path

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Look up some keys.

        Args:
            keys: Any number of them.

        Returns:
            The value of each that is there and whole.
        """

        def select(database: sqlite3.Connection) -> dict[bytes, bytes]:
            found = {}
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                some = keys[start : start + _KEYS_PER_QUERY]
                query = f"SELECT * FROM records WHERE key IN ({','.join('?' * len(some))})"
                for key, value, checksum in database.execute(query, some):
                    if isinstance(value, bytes) and _checksum(key, value) == checksum:
                        found[key] = value
            return found

        if not self.path.exists():
            return {}
        housekeeping.mark_used(self.path)
        return self._run(select)

    def put(self, values: Mapping[bytes, bytes]) -> None:
        """Store some values. If the file alone passes the cache's limit, its oldest records go.

        Args:
            values: By their keys.
        """

        def insert(database: sqlite3.Connection) -> None:
            rows = ((key, value, _checksum(key, value)) for key, value in values.items())
            with database:
                database.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", rows)
            size, limit = self.path.stat().st_size, housekeeping.limit_bytes()
            if size > limit:
                with database:
                    database.execute(
                        "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records ORDER BY "
                        "rowid LIMIT (SELECT CAST(count(*) * ? AS INTEGER) FROM records))",
                        [1 - 0.8 * limit / size],
                    )

        if values:
            self._run(insert)

    def _run(self, work: Callable[[sqlite3.Connection], T], again: bool = True) -> T:
        with housekeeping.writing():
            self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=_WAIT_SECONDS)) as database:
                # No waiting for the disk: the checksums catch what a power cut would leave.
                database.execute("PRAGMA synchronous = OFF")
                if not database.execute("PRAGMA table_info(records)").fetchall():
                    database.executescript(_SET_UP)
                return work(database)
        except (sqlite3.DatabaseError, FileNotFoundError, UnicodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if not again or code == sqlite3.SQLITE_BUSY:
                hint = ", as a full disk or quota gives" if code == sqlite3.SQLITE_IOERR else ""
                raise housekeeping.cannot_write(f"{error}{hint}") from error
            damaged = code in _DAMAGE and not isinstance(error, FileNotFoundError)
        # Otherwise somebody may have deleted the file just now, and a second try starts it afresh.
        for file in (self.path, Path(f"{self.path}-journal")) if damaged else ():
            with suppress(OSError):
                file.unlink()
        return self._run(work, again=False)


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))
