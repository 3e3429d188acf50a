"""What a reader tells of a file, before and after it decodes the pixels."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import Box, Frame

MAX_PIXELS = 120_000_000
MAX_DECODED_BYTES = 640 * 2**20  # converting takes up to twice as much again
EIGHT_BIT = "8-bit"


class Raster(NamedTuple):
    """Pixels as stored: an 8-bit image, or the chosen bands `[H,W,K]` in their own type."""

    values: Image.Image | np.ndarray
    orientation: int = 1  # as EXIF numbers it
    alpha: np.ndarray | None = None  # [H,W,1]
    meaning: Literal["plain", "negative", "CMYK", "premultiplied"] = "plain"
    no_data: float | None = None
    unused: str = ""  # as a picture's, where only the pixels show it
    colour: bool = True  # or else its channels are stains or bands, each with a scale of its own


class Picture(NamedTuple):
    """An open file of which only the header has been read."""

    load: Callable[[], Raster]
    frame: Callable[[], Frame]
    nbytes: int  # once decoded
    depth: str = EIGHT_BIT
    unused: str = ""  # says which bands are left out
    composite: bool = False  # whether the picture is more than its first page or slice
    load_part: Callable[[Box], Raster] | None = None  # of the stored pixels, if that is cheaper


def depth_of(dtype: np.dtype) -> str:
    """Name a depth for messages.

    Args:
        dtype: The pixels' type.

    Returns:
        Such as `16-bit` or `32-bit float`.
    """
    kind = {"f": " float", "c": " complex", "i": " signed"}.get(dtype.kind, "")
    return f"{8 * dtype.itemsize}-bit{kind}"


def check_size(width: int, height: int, nbytes: int, hint: str = "") -> None:
    """Refuse a picture past the limits, before it is decoded.

    Args:
        width: In pixels.
        height: In pixels.
        nbytes: What it would take in memory.
        hint: What to add to the refusal.
    """
    if width * height > MAX_PIXELS:
        raise UldaError(f"{width}×{height} is more than the limit of {MAX_PIXELS:,} pixels{hint}")
    if nbytes > MAX_DECODED_BYTES:
        raise UldaError(
            f"{width}×{height} decodes to {nbytes:,} bytes, more than the limit of "
            f"{MAX_DECODED_BYTES:,}{hint}"
        )


def band_indices(bands: Sequence[int], count: int) -> list[int]:
    """Check the bands that the user chose against those that a file has.

    Args:
        bands: Counted from 1.
        count: How many it has.

    Returns:
        The same bands, counted from 0.
    """
    if max(bands, default=0) > count:
        raise UldaError(f"--bands asks for band {max(bands)}, and it has {count}")
    return [band - 1 for band in bands]


def unused_note(used: int, count: int) -> str:
    """Word the remark on bands that are left out.

    Args:
        used: How many are shown.
        count: How many the file has.

    Returns:
        The remark, or nothing if all are used.
    """
    if used >= count:
        return ""
    first = "the first is" if used == 1 else f"the first {used} are"
    return f"of {count} bands, channels or pages only {first} used (--bands chooses them)"


def from_samples(samples: np.ndarray, bands: Sequence[int], orientation: int = 1) -> Raster:
    """Take an array as a grey or colour picture.

    Args:
        samples: `[H,W]` or `[H,W,C]`, in which a second or fourth band is alpha.
        bands: The ones to show instead, counted from 1.
        orientation: As EXIF numbers it.

    Returns:
        The raster.
    """
    if samples.ndim not in (2, 3) or not samples.size or np.atleast_3d(samples).shape[2] > 4:
        raise UldaError(f"pixels of shape {samples.shape} are neither [H,W] nor [H,W,1 to 4]")
    samples = np.atleast_3d(samples * np.uint8(255) if samples.dtype == np.bool_ else samples)
    if bands:
        return Raster(samples[..., band_indices(bands, samples.shape[2])], orientation)
    if samples.shape[2] in (2, 4):
        return Raster(samples[..., :-1], orientation, samples[..., -1:])
    return Raster(samples, orientation)
