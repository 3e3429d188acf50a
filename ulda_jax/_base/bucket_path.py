"""`gs://` paths that act like local ones, on gcsfs.

A bucket has objects and no folders. Every failure here is an `OSError` that names the path.
"""

import errno
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, Self

from ulda_jax._base.errors import UldaError


class Status(NamedTuple):
    """The fields of `os.stat` that an object has, and its generation, which each write changes."""

    st_mode: int = stat.S_IFDIR
    st_size: int = 0
    st_mtime: float = 0.0
    generation: int = 0

    @property
    def st_mtime_ns(self) -> int:
        return int(self.st_mtime * 1e9)

    @property
    def st_ctime_ns(self) -> int:
        return self.st_mtime_ns


def _status(info: dict[str, Any]) -> Status:
    if info["type"] == "directory" or info["name"].endswith("/"):
        return Status()
    return Status(stat.S_IFREG, info["size"], info["mtime"].timestamp(), int(info["generation"]))


@contextmanager
def _storage(path: "BucketPath") -> Iterator[Any]:
    try:
        from gcsfs.core import GCSFileSystem
    except ImportError as error:
        raise UldaError(f"To reach {path}, run: pip install 'ulda_jax[gcs]'") from error

    # As with Google's own client, an emulator is sent no credentials.
    token = {"token": "anon"} if os.environ.get("STORAGE_EMULATOR_HOST") else {}
    try:
        yield GCSFileSystem(use_listings_cache=False, **token)
    except Exception as error:  # gcsfs passes on those of aiohttp, requests and google.auth
        if type(error).__module__ == "builtins" and isinstance(error, OSError) and error.errno:
            raise  # the local disk's
        raise OSError(*_cause(error), str(path)) from error


def _cause(error: Exception) -> tuple[int, str]:
    from gcsfs.retry import GenerationMismatchError, HttpError

    if isinstance(error, FileNotFoundError):
        return errno.ENOENT, os.strerror(errno.ENOENT)
    if isinstance(error, FileExistsError | GenerationMismatchError):
        return errno.EEXIST, "Another process has written it"
    said = (str(error).strip().splitlines() or [type(error).__name__])[-1].rstrip(".")
    if str(error).startswith("Forbidden") or (isinstance(error, HttpError) and error.code == 401):
        return errno.EACCES, f"The bucket refused access ({said})"
    return errno.EIO, f"The request to the bucket failed ({said})"


class BucketPath(PurePosixPath):
    """The methods that it shares with `pathlib.Path` mean the same. `open` only reads."""

    def __str__(self) -> str:
        text = super().__str__()
        return f"gs://{text[4:]}" if text.startswith("gs:/") else text

    def absolute(self) -> Self:
        return self

    resolve = expanduser = absolute

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """An object needs no folder, and making the bucket would need rights that few have."""

    def stat(self) -> Status:
        with _storage(self) as storage:
            if len(self.parts) < 3:  # reading a bucket's own record needs further rights
                storage.ls(str(self), max_results=1)
                return Status()
            status = _status(storage.info(str(self)))
            if status.generation and not status.st_size:  # some tools mark a folder so
                within = storage.ls(str(self), max_results=1, detail=True)
                return (
                    status if int(within[0].get("generation", 0)) == status.generation else Status()
                )
            return status

    def _mode(self) -> int:
        try:
            return self.stat().st_mode
        except FileNotFoundError:
            return 0

    def exists(self) -> bool:
        return bool(self._mode())

    def is_dir(self) -> bool:
        return stat.S_ISDIR(self._mode())

    def is_file(self) -> bool:
        return stat.S_ISREG(self._mode())

    def objects(self) -> dict[str, Status]:
        """Every file at any depth below, by relative name, without folders' placeholders."""
        prefix = "/".join((*self.parts[1:], ""))
        with _storage(self) as storage:
            listed = storage.find(str(self), detail=True, update_cache=False)
        names = {
            name.removeprefix(prefix): x for name, x in listed.items() if name.startswith(prefix)
        }
        folders = {name[:i] for name in names for i, letter in enumerate(name) if letter == "/"}
        return {
            name: _status(info)
            for name, info in names.items()
            if name
            and not name.endswith(("/", "_$folder$"))
            and (info["size"] or name not in folders)
        }

    def iterdir(self) -> Iterator[Self]:
        return (self / name for name in sorted({x.partition("/")[0] for x in self.objects()}))

    def glob(self, pattern: str) -> Iterator[Self]:
        """Of the names directly within."""
        return (path for path in self.iterdir() if PurePosixPath(path.name).match(pattern))

    def read_bytes(self) -> bytes:
        with _storage(self) as storage:
            return storage.cat_file(str(self))

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.read_bytes().decode(encoding)

    def open(self, mode: str = "r", encoding: str = "utf-8", newline: str | None = None) -> IO[Any]:
        if mode not in ("r", "rb"):  # a file of fsspec's is committed even after an exception
            raise io.UnsupportedOperation(f"Write {self} with atomic() or write_bytes()")
        content = io.BytesIO(self.read_bytes())
        return content if mode == "rb" else io.TextIOWrapper(content, encoding, newline=newline)

    def write_bytes(self, content: bytes, *, if_generation: int | None = None) -> None:
        """Unless the object is at `if_generation`, where 0 is absent, raises `FileExistsError`."""
        with _storage(self) as storage:
            storage.pipe_file(str(self), content, if_generation_match=if_generation)

    def write_text(self, text: str, encoding: str = "utf-8") -> None:
        self.write_bytes(text.encode(encoding))

    def download(self, target: Path) -> None:
        with _storage(self) as storage:
            storage.get_file(str(self), str(target), concurrency=1)

    def upload(self, source: Path) -> None:
        """The object appears only once it is whole."""
        with _storage(self) as storage:
            storage.put_file(str(source), str(self))

    def unlink(self, missing_ok: bool = False, *, if_generation: int | None = None) -> None:
        names = self.parts[1], "/".join(self.parts[2:])
        with suppress(*[FileNotFoundError] * missing_ok), _storage(self) as storage:
            storage.call("DELETE", "b/{}/o/{}", *names, ifGenerationMatch=if_generation)
