"""Writing files so that a crash or a full disk never leaves half of one, and the cache folder."""

import hashlib
import json
import os
import re
import shutil
import socket
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import platformdirs

from ulda_jax._base.bucket_path import BucketPath
from ulda_jax._base.errors import UldaError

PathLike = str | os.PathLike[str]

_DRAFT = re.compile(
    r"\.draft-[0-9a-f]{12}(-(?P<host>[0-9a-f]+)-(?P<pid>\d{1,9}))?(?!\.lock)(\..*)?"
)
_DRAFT_SECONDS = 24 * 3600  # after which no process is still writing one


def in_bucket(path: PathLike) -> bool:
    """Tell whether a path is in Google Cloud Storage.

    Args:
        path: Any path.

    Returns:
        Whether it starts with `gs://`.
    """
    return os.fspath(path).startswith("gs://")


def as_path(path: PathLike) -> Path:
    """Turn what a user typed into a path. `pathlib.Path` would make `gs://…` a local folder.

    Args:
        path: A local path, where `~` is expanded, or `gs://BUCKET/…`.

    Returns:
        A `Path`, or for a bucket an object with its methods for reading. Write with `atomic`.
    """
    text = os.fspath(path)
    if re.match(r"gs://[^/]", text):
        return cast(Path, BucketPath(text))
    if re.match(r"[a-zA-Z][a-zA-Z0-9+]+://|gs:/", text):
        raise UldaError(f"Cannot open {text}. Give a local path, or gs://BUCKET/NAME.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's refuses a name such as ~old)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Write a file so that it appears only once it is whole. After an exception, nothing changes.

    Args:
        path: The file, local or in a bucket. Its folder is made if need be. One that is replaced
            keeps its permissions.

    Returns:
        A context manager that gives a local path to build the file at.
    """
    if isinstance(path, BucketPath):
        with tempfile.TemporaryDirectory() as folder:
            yield (draft := Path(folder, path.name))
            try:
                path.upload(draft)
            except OSError as error:
                raise _cannot_write(path, error) from error
        return
    with _draft_beside(path) as draft:
        if path.exists():
            draft.touch(0o600)  # the file may be private
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        copy_permissions(path, draft)
        draft.replace(path)


def copy_permissions(model: Path, file: Path) -> None:
    """Let the same people read and write `file` as `model`, as far as the file system allows."""
    with suppress(OSError):
        status = model.stat()
        shutil.copystat(model, file)  # which takes access lists too
        os.utime(file)
        if os.name == "posix":
            os.chown(file, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)


def check_writable(path: Path) -> None:
    """Refuse, before the work, a file that `atomic` would refuse after it. Nothing is left behind.

    Args:
        path: The file, local or in a bucket.
    """
    try:
        if isinstance(path, BucketPath):
            # No object has this generation, so where writing is allowed, only that is refused.
            with suppress(FileExistsError):
                path.with_name(".draft").write_bytes(b"", if_generation=1)
            return
        nearest = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        raise _cannot_write(path, error) from error


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:12]}-{_host()}-{os.getpid()}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_drafts(path.parent)
        yield draft
    except OSError as error:
        named = str(error.filename or draft)
        if draft.name in named or draft.is_relative_to(named):
            raise _cannot_write(path, error) from error
        raise
    finally:
        with suppress(OSError):  # on a read-only disk, even if there is no draft
            draft.unlink()


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):x}"


def _remove_abandoned_drafts(folder: Path) -> None:
    """A kill leaves its draft, whose name tells which process was writing it."""
    for draft in folder.glob(".draft-*"):
        if named := _DRAFT.fullmatch(draft.name):
            with suppress(OSError):
                ended = named["host"] == _host() and _has_ended(int(named["pid"]))
                if ended or time.time() - draft.stat().st_mtime > _DRAFT_SECONDS:
                    draft.unlink()


def _has_ended(pid: int) -> bool:
    try:
        if os.name == "posix":  # on Windows this would end the process
            os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _cannot_write(path: object, error: OSError) -> UldaError:
    return UldaError(f"Cannot write {path}: {error.strerror or error}.")


def write_text(path: Path, text: str) -> None:
    """Write text as UTF-8, whole or not at all, with its line ends as they are.

    Args:
        path: The file, local or in a bucket.
        text: Its content.
    """
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def append_text(path: Path, text: str) -> None:
    """Add UTF-8 text to a file's end, and return once it is stored. Hold a lock if others may too.

    Args:
        path: The file, which is made if need be. In a bucket, all of it goes up again.
        text: What to add.
    """
    try:
        if in_bucket(path):
            path.write_bytes((path.read_bytes() if path.exists() else b"") + text.encode())
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise _cannot_write(path, error) from error


def write_json(path: Path, content: Any) -> None:
    """Write indented JSON, whole or not at all.

    Args:
        path: The file, local or in a bucket.
        content: Whatever `json.dumps` takes.
    """
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def parse_versioned(text: str | bytes, origin: Path, newest: int) -> dict[str, Any]:
    """Parse a JSON object of ours, refusing one from a later format than `newest`."""
    try:
        content = json.loads(text)
        too_new = content["format_version"] > newest
    except (ValueError, KeyError, TypeError) as error:
        raise UldaError(f"{origin} is damaged or was not written by ulda_jax.") from error
    if too_new:
        raise UldaError(
            f"{origin} has format version {content['format_version']}, and this ulda_jax reads "
            f"up to {newest}. Upgrade ulda_jax."
        )
    return content


def cache_dir(kind: str) -> Path:
    """Find where things that can be made again are kept.

    Args:
        kind: A subfolder, such as `features`.

    Returns:
        Its path, under `$XDG_CACHE_HOME` if that is set, or else in the platform's usual cache.
    """
    chosen = os.environ.get("XDG_CACHE_HOME")  # platformdirs ignores it on Windows
    home = Path(chosen, "ulda_jax") if chosen else platformdirs.user_cache_path("ulda_jax", False)
    return home / kind


def fingerprint(files: Iterable[Path], *settings: object) -> str:
    """A key that changes when any of the files or settings does."""
    digest = hashlib.sha256(repr(settings).encode())
    for file in files:
        try:
            status = file.stat()
            version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except OSError:  # a broken link; whoever reads the file reports it
            version = (0, 0, 0)
        digest.update(repr((str(file.absolute()), version)).encode())
    return digest.hexdigest()[:32]
