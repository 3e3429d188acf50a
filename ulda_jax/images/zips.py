"""What `zipfile` does not do: counting members cheaply, finding their names, and Deflate64."""

import copy
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

_DEFLATE64 = 9  # Windows Explorer uses it for files of more than 2 GB
_END, _END64, _MEMBER = b"PK\5\6", b"PK\6\6", b"PK\1\2"
_END_BYTES, _END64_BYTES, _LOCATOR_BYTES, _MEMBER_BYTES = 22, 56, 20, 46
_UTF8_FLAG, _UNICODE_PATH = 0x800, 0x7075
_CHUNK = 2**20
_PACKED_CHUNK = 2**12  # Deflate64 expands up to 30,000 times


def has_more_members(archive: Path, most: int) -> bool:
    """Check the size of a zip's directory, which takes `zipfile` 600 bytes a member to load.

    Args:
        archive: A zip file.
        most: The limit.

    Returns:
        True if the directory has more entries than that, whatever number it states.
    """
    with archive.open("rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - 2**17))
        tail = file.read()
        if (end := tail.rfind(_END)) < 0 or len(tail) < end + _END_BYTES:
            return False
        (size,) = struct.unpack_from("<I", tail, end + 12)
        if (end64 := end - _LOCATOR_BYTES - _END64_BYTES) >= 0 and tail.startswith(_END64, end64):
            (size,), end = struct.unpack_from("<Q", tail, end64 + 40), end64
        if size <= most * _MEMBER_BYTES or size > start + end:
            return False
        file.seek(start + end - size)
        count, overlap = 0, b""
        while count <= most and (chunk := file.read(_CHUNK)):
            count += (overlap + chunk).count(_MEMBER)
            overlap = chunk[1 - len(_MEMBER) :]
        return count > most


def unicode_name(member: zipfile.ZipInfo) -> str | None:
    """Read a member's name.

    Args:
        member: One of a zip's files.

    Returns:
        The name, or None if the zip has it only in some code page.
    """
    if member.flag_bits & _UTF8_FLAG:
        return member.filename
    name, extra = member.orig_filename.encode("cp437"), member.extra
    current = b"\1" + zlib.crc32(name).to_bytes(4, "little")  # a later renaming voids the field
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _UNICODE_PATH and field.startswith(current):
            name = field.removeprefix(current) or name
    try:
        return name.decode()  # macOS and Linux write UTF-8 without the flag that says so
    except UnicodeDecodeError:
        return None


def member_chunks(file: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Unpack one member, a piece at a time.

    Args:
        file: The open zip.
        member: One of its files.

    Returns:
        The pieces of its content. Damage raises `zipfile.BadZipFile`.
    """
    if member.compress_type != _DEFLATE64:
        with file.open(member) as stream:
            yield from iter(lambda: stream.read(_CHUNK), b"")
        return
    import inflate64

    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC  # which is that of the unpacked content
    inflater, size, checksum = inflate64.Inflater(), 0, 0
    with file.open(packed) as stream:
        while size <= member.file_size and (chunk := stream.read(_PACKED_CHUNK)):
            content = inflater.inflate(chunk)
            size, checksum = size + len(content), zlib.crc32(content, checksum)
            yield content
    if (size, checksum) != (member.file_size, member.CRC):
        raise zipfile.BadZipFile(f"Bad CRC-32 for file {member.filename!r}")
