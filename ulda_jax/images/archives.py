"""Unpacking zip and tar archives into the cache, within limits."""

import errno
import json
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any, Self

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import fingerprint
from ulda_jax._base.housekeeping import cached_folder
from ulda_jax.images import file_types, zips

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_MEMBERS = 2_000_000
MAX_BYTES = 2**37
MAX_EXPANSION = 200  # times the archive's own size, once past FREE_BYTES
FREE_BYTES = 2**28
MAX_HEADER_BYTES = 2**20  # of a tar's member, with its name
MAX_NAME = 4096
_VERSION = 2  # raise it when the same archive would unpack differently
_LEFT_OUT = ".left-out.json"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error),
    *(EOFError, OSError, RuntimeError, ValueError),
)

Member = tuple[PurePosixPath, Iterable[bytes] | None]


class BadArchive(UldaError):
    """An archive that is not read. Among other images it is one skipped item, for `reason`."""

    def __init__(self, verdict: str, archive: Path, reason: str) -> None:
        super().__init__(f"{verdict} {archive}: {reason}.")
        self.reason = reason


def is_archive(name: str) -> bool:
    """Tell an archive by its name.

    Args:
        name: A file's name.

    Returns:
        True for a zip or a tar, compressed or not.
    """
    return name.lower().endswith(_SUFFIXES)


def unpack(archive: Path) -> Path:
    """Unpack an archive into the cache, unless it is there already.

    Args:
        archive: A zip or tar file.

    Returns:
        The folder that holds its plain files.
    """
    return cached_folder(
        "archives", fingerprint([archive], _VERSION), partial(_unpack_into, archive)
    )


def left_out_of(folder: Path) -> dict[str, str]:
    """Account for the members that were not unpacked.

    Args:
        folder: From `unpack`.

    Returns:
        The reason for each, by its name.
    """
    return json.loads((folder / _LEFT_OUT).read_bytes())


def _unpack_into(archive: Path, folder: Path) -> None:
    left_out = {}
    try:
        with archive.open("rb") as file:
            members = _zip_members if file.read(2) == b"PK" else _tar_members
        for name, chunks in members(archive):
            target = folder / name
            if chunks is None:
                left_out[str(name)] = "a link or special file in an archive"
                continue
            if target.exists():
                left_out[f"{name} (earlier copy)"] = "the archive has a later file of that name"
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                file.writelines(chunks)
    except _DAMAGE as error:
        if getattr(error, "errno", None) in _NO_ROOM:
            raise
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(":")
        raise BadArchive("Cannot unpack", archive, f"a broken archive: {cause}") from error
    (folder / _LEFT_OUT).write_text(json.dumps(left_out))


def _zip_members(archive: Path) -> Iterator[Member]:
    if zips.has_more_members(archive, MAX_MEMBERS):
        _check_limits(archive, MAX_MEMBERS + 1, 0)
    with zipfile.ZipFile(archive) as file:
        members = [m for m in file.infolist() if not m.filename.endswith(("/", "\\"))]
        _check_limits(archive, len(members), sum(member.file_size for member in members))
        names = [_safe_name(archive, _zip_name(archive, member)) for member in members]
        for name, member in zip(names, members, strict=True):
            yield name, zips.member_chunks(file, member)


def _zip_name(archive: Path, member: zipfile.ZipInfo) -> str:
    if (name := zips.unicode_name(member)) is not None:
        return name
    parts = PureWindowsPath(member.filename).parts
    if file_types.is_note(member.filename) or any(map(file_types.is_clutter, parts)):
        return member.filename
    raise BadArchive(
        "Cannot unpack",
        archive,
        "its names are in a code page of Windows, and it does not say which. Unpack it where it "
        "was made and give the folder, or zip it again with UTF-8 names",
    )


class _HeaderReader:
    """Stands in for a tar's file while a header is read, which may claim any length."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._left, self.tell = file, MAX_HEADER_BYTES, file.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self._left:
            raise tarfile.TarError(
                f"a member's name or header is past the limit of {MAX_HEADER_BYTES:,} bytes"
            )
        self._left -= size
        return self._file.read(size)


class _BoundedInfo(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, tar: Any) -> Self:
        file, tar.fileobj = tar.fileobj, _HeaderReader(tar.fileobj)
        try:
            return super().fromtarfile(tar)
        finally:
            tar.fileobj = file


def _tar_members(archive: Path) -> Iterator[Member]:
    with tarfile.open(archive, tarinfo=_BoundedInfo) as file:
        size = 0
        for count, member in enumerate(iter(file.next, None), start=1):
            file.members.clear()  # type: ignore[attr-defined]  # or every header stays in memory
            size += member.size
            _check_limits(archive, count, max(size, member.offset_data))
            name = _safe_name(archive, member.name)
            if not member.isdir():
                stream = file.extractfile(member) if member.isfile() else None
                yield name, iter(partial(stream.read, 2**20), b"") if stream else None


def _safe_name(archive: Path, name: str) -> PurePosixPath:
    if len(name) > MAX_NAME:
        raise BadArchive(
            "Refusing", archive, f"a name in it is past the limit of {MAX_NAME:,} characters"
        )
    path = PureWindowsPath(name)  # takes either slash, and knows drives
    if path.anchor or ".." in path.parts:
        raise BadArchive("Refusing", archive, f"its member '{name}' points outside the archive")
    return PurePosixPath(*path.parts)


def _check_limits(archive: Path, count: int, size: int) -> None:
    if count > MAX_MEMBERS:
        raise BadArchive(
            "Refusing", archive, f"it has more than the limit of {MAX_MEMBERS:,} files"
        )
    if size > FREE_BYTES and size > (
        limit := min(MAX_BYTES, MAX_EXPANSION * archive.stat().st_size)
    ):
        raise BadArchive(
            "Refusing",
            archive,
            f"it unpacks to more than its limit of {max(limit, FREE_BYTES):,} bytes. If you trust "
            "it, unpack it and give the folder",
        )
