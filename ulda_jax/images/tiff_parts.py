"""Reading a box from a TIFF's page, by decoding only the tiles or strips that it touches."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import product

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import Box

_LARGE_PIXELS = 2**24  # a smaller page is decoded whole
_KEPT_BYTES = 2**28  # of decoded segments, for the boxes beside and below
_MOST_SEGMENT_BYTES = 2**26


def suits(page: TiffPage) -> bool:
    """Tell whether a page is worth reading in parts, and can be.

    Args:
        page: A file's first.

    Returns:
        True if it is large, and is stored in small pieces or without compression.
    """
    needs_pillow = page.photometric == PHOTOMETRIC.CIELAB or (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG
    )
    if page.imagewidth * page.imagelength <= _LARGE_PIXELS or page.imagedepth > 1 or needs_pillow:
        return False
    return _is_raw(page) or _segment_bytes(page) <= _MOST_SEGMENT_BYTES


def reader(first: TiffPage) -> Callable[[TiffPage, Box], np.ndarray]:
    """Prepare to read boxes from a file's pages.

    Args:
        first: Its first page, which `suits`.

    Returns:
        A function from a page and a box among its stored pixels to those, in tifffile's five axes.
    """
    segment = lru_cache(max(1, _KEPT_BYTES // _segment_bytes(first)))(_decoded)

    def read(page: TiffPage, box: Box) -> np.ndarray:
        planes, _, _, _, samples = page.shaped
        pixels = np.full((planes, 1, box.height, box.width, samples), page.nodata, page.dtype)
        if _is_raw(page):
            _read_rows(page, box, pixels)
            return pixels
        (height, width), (left, top, right, bottom) = _segment_shape(page), box.corners
        down, across = -(-page.imagelength // height), -(-page.imagewidth // width)
        rows = range(top // height, (bottom - 1) // height + 1)
        columns = range(left // width, (right - 1) // width + 1)
        for plane, row, column in product(range(planes), rows, columns):
            if (piece := segment(page, (plane * down + row) * across + column)) is not None:
                y, x = row * height - top, column * width - left
                piece = piece[0, max(-y, 0) : box.height - y, max(-x, 0) : box.width - x]
                target = pixels[plane, 0, max(y, 0) :, max(x, 0) :]
                target[: piece.shape[0], : piece.shape[1]] = piece
        return pixels

    return read


def _is_raw(page: TiffPage) -> bool:
    return page.is_final and not page.is_tiled


def _segment_shape(page: TiffPage) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return min(page.rowsperstrip, page.imagelength), page.imagewidth


def _segment_bytes(page: TiffPage) -> int:
    return math.prod(_segment_shape(page)) * page.shaped[-1] * np.dtype(page.dtype).itemsize


def _decoded(page: TiffPage, index: int) -> np.ndarray | None:
    """None for a tile that the file leaves out, as maps do where they have no data."""
    offset, size = page.dataoffsets[index], page.databytecounts[index]
    if not (offset and size):
        return None
    content = _bytes_at(page.parent, offset, size)
    return page.decode(content, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]


def _read_rows(page: TiffPage, box: Box, pixels: np.ndarray) -> None:
    stored = pixels.dtype.newbyteorder(page.parent.byteorder)
    pixel_bytes = stored.itemsize * pixels.shape[-1]
    for plane, row in product(range(len(pixels)), range(box.height)):
        start = (plane * page.imagelength + box.y + row) * page.imagewidth + box.x
        offset = page.dataoffsets[0] + start * pixel_bytes
        content = _bytes_at(page.parent, offset, box.width * pixel_bytes)
        pixels[plane, 0, row] = np.frombuffer(content, stored).reshape(box.width, -1)


def _bytes_at(tiff: tifffile.TiffFile, offset: int, size: int) -> bytes:
    if offset + size > tiff.filehandle.size:
        raise UldaError("image file is truncated")
    tiff.filehandle.seek(offset)
    return tiff.filehandle.read(size)
