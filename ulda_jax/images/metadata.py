"""Keeping broken or huge metadata from costing the pixels."""

import struct
from collections.abc import Iterator

from PIL import ExifTags, Image

PNG_MAGIC, JPEG_MAGIC = b"\x89PNG", b"\xff\xd8\xff"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_NOTES = {*range(0xE1, 0xEE), 0xEF, 0xFE}  # not JFIF's or Adobe's, which give the colours
_START_OF_SCAN = 0xDA


def orientation_of(source: Image.Image | bytes) -> int:
    """Read EXIF's orientation.

    Args:
        source: An image, or the EXIF block itself.

    Returns:
        From 1 to 8. It is 1, upright, if the block is damaged.
    """
    try:
        if isinstance(source, bytes):
            (exif := Image.Exif()).load(source)
        else:
            exif = source.getexif()
        return int(exif.get(ExifTags.Base.Orientation, 1))
    except Exception:  # Pillow raises all manner of errors on a damaged block
        return 1


def without_metadata(data: bytes) -> tuple[bytes, int]:
    """Strip a PNG or JPEG file of all that its pixels do not need.

    Args:
        data: The file's bytes.

    Returns:
        The stripped file, and the orientation that it had.
    """
    view, kept, exif = memoryview(data), [], b""
    for piece, needed, its_exif in (_png if data.startswith(PNG_MAGIC) else _jpeg)(view):
        exif = exif or its_exif
        if needed:
            kept.append(piece)
    return b"".join(kept), orientation_of(exif)


def png_orientation(data: bytes) -> int:
    """Read a PNG's orientation without Pillow opening it.

    Args:
        data: The file's bytes.

    Returns:
        As `orientation_of`.
    """
    return orientation_of(next((exif for _, _, exif in _png(memoryview(data)) if exif), b""))


def _png(data: memoryview) -> Iterator[tuple[memoryview, bool, bytes]]:
    yield data[: (start := 8)], True, b""
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        chunk = data[start : (start := start + length + 12)]
        yield chunk, kind in _PNG_PIXEL_CHUNKS, bytes(chunk[8:-4]) if kind == b"eXIf" else b""


def _jpeg(data: memoryview) -> Iterator[tuple[memoryview, bool, bytes]]:
    yield data[: (start := 2)], True, b""
    while start + 4 <= len(data) and data[start] == 0xFF and data[start + 1] != _START_OF_SCAN:
        marker, length = struct.unpack_from(">BH", data, start + 1)
        segment = data[start : (start := start + length + 2)]
        exif = bytes(segment[4:]) if segment[4:8] == b"Exif" else b""
        yield segment, marker not in _JPEG_NOTES, exif
    yield data[start:], True, b""
