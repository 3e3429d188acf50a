"""Reading FITS images. Pillow overlooks their scaling, and before version 13 their byte order."""

import math
import os
from typing import IO

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.images import pillow_formats
from ulda_jax.images.boxes import Frame
from ulda_jax.images.pictures import (
    Picture,
    Raster,
    band_indices,
    check_size,
    depth_of,
    unused_note,
)

MAGIC = b"SIMPLE  ="
_BLOCK, _CARD = 2880, 80
_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_NO_SCALING = {"BSCALE": "1", "BZERO": "0"}


def open_picture(file: IO[bytes], bands: tuple[int, ...], wanted_size: int) -> Picture:
    """Open the first image in a FITS file.

    Args:
        file: The open file.
        bands: The planes to show, from 1. By default a cube of three is a colour picture, and any
            other shows its first plane.
        wanted_size: The side that the picture will be reduced to.

    Returns:
        The picture, in the values that `BSCALE` and `BZERO` give.
    """
    cards, axes = _first_image(file)
    if "ZIMAGE" in cards:
        if cards.get("ZBITPIX") == "8":
            return pillow_formats.open_picture(file, bands, wanted_size)
        raise UldaError("a compressed FITS image; unpack it with funpack")
    width, height, count = axes[0], axes[1], math.prod(axes[2:])
    stored, start = np.dtype(_TYPES[int(cards["BITPIX"])]), file.tell()
    scale, zero = (float(cards.get(k, x).replace("D", "E")) for k, x in _NO_SCALING.items())
    dtype = stored.newbyteorder("=")
    if (scale, zero) != (1, 0):
        unsigned = (stored.str, scale, zero) == (">i2", 1, 32768)
        dtype = np.dtype(np.uint16 if unsigned else np.float32)
    chosen = band_indices(bands, count) or list(range(3 if count == 3 else 1))
    plane_bytes = width * height * stored.itemsize
    check_size(width, height, nbytes := len(chosen) * max(plane_bytes, 4 * width * height))

    def plane(index: int) -> np.ndarray:
        file.seek(start + index * plane_bytes)
        if len(content := file.read(plane_bytes)) < plane_bytes:
            raise UldaError("image file is truncated")
        values = np.frombuffer(content, stored).reshape(height, width)[::-1]  # bottom row first
        if (scale, zero) != (1, 0):
            values = values * np.float32(scale) + np.float32(zero)
        return values.astype(dtype)

    blank = int(cards["BLANK"]) * scale + zero if "BLANK" in cards and stored.kind != "f" else None
    return Picture(
        lambda: Raster(np.dstack([plane(index) for index in chosen]), no_data=blank, colour=False),
        lambda: Frame(width, height),
        nbytes,
        depth_of(dtype),
        "" if bands else unused_note(len(chosen), count),
    )


def _first_image(file: IO[bytes]) -> tuple[dict[str, str], list[int]]:
    """The header and the axes of the first unit that is an image. The file is left at its data."""
    file.seek(0)
    while cards := _header(file):
        axes = [int(cards[f"NAXIS{n + 1}"]) for n in range(int(cards["NAXIS"]))]
        is_image = cards.get("XTENSION", "IMAGE") == "IMAGE" and len(axes) > 1 and min(axes) > 0
        if is_image or "ZIMAGE" in cards:
            return cards, axes
        values = math.prod(axes) + int(cards.get("PCOUNT", 0)) if axes else 0
        size = abs(values * int(cards["BITPIX"])) // 8
        file.seek(size + -size % _BLOCK, os.SEEK_CUR)
    raise UldaError("a FITS file with no image in it")


def _header(file: IO[bytes]) -> dict[str, str]:
    cards: dict[str, str] = {}
    while len(block := file.read(_BLOCK).decode("latin-1")) == _BLOCK:
        for card in (block[at : at + _CARD] for at in range(0, _BLOCK, _CARD)):
            if (key := card[:8].strip()) == "END":
                return cards
            if card[8] == "=":
                cards[key] = card[9:].partition("/")[0].strip(" '")
    return {}
