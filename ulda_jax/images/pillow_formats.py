"""Reading every format that Pillow knows."""

import io
import logging
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import IO

import numpy as np
from PIL import Image, ImageMode, UnidentifiedImageError

from ulda_jax._base.errors import UldaError
from ulda_jax.images import metadata
from ulda_jax.images.boxes import Frame
from ulda_jax.images.pictures import (
    Picture,
    Raster,
    band_indices,
    check_size,
    depth_of,
    from_samples,
    unused_note,
)

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # or it prints of odd chunks

# Pillow names these without decoding them, or runs another program on them.
_NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
_HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}
_ONE_PICTURE = {"MPO", "PSD", "TIFF", "HEIF"}  # further frames are previews, or counted elsewhere
_JPEG2000_SIZE_MARKER = b"\xff\x4f\xff\x51"


@cache
def formats() -> list[str]:
    """List the formats that Pillow decodes by itself.

    Returns:
        Their names.
    """
    Image.init()
    return [name for name in Image.ID if name not in _NOT_DECODED]


def is_heif(head: bytes) -> bool:
    """Recognise HEIC, which needs a plug-in.

    Args:
        head: A file's first bytes.

    Returns:
        True for HEIC, and False for AVIF, which has the same container.
    """
    return head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS and b"avif" not in head[:40]


def open_picture(file: IO[bytes], bands: tuple[int, ...], wanted_size: int) -> Picture:
    """Open a file of any format that Pillow knows.

    Args:
        file: The open file.
        bands: The ones to show, counted from 1. By default, the first frame.
        wanted_size: A JPEG is decoded at a reduced size, down to twice this.

    Returns:
        The picture, with only its header read.
    """
    head = _whole(file, 4096)
    # Pillow keeps only the top byte of deep colour, which turns 12-bit pictures black.
    if head.startswith(metadata.PNG_MAGIC) and head[24:25] == b"\x10":
        width, height, _, kind = struct.unpack_from(">IIBB", head, 16)
        nbytes = 2 * width * height * {0: 1, 2: 3, 4: 2}.get(kind, 4)
        check_size(width, height, nbytes)
        return Picture(
            partial(_load_deep_png, file, bands),
            lambda: Frame(width, height, metadata.png_orientation(_whole(file))),
            nbytes,
            "16-bit",
        )
    if not head.startswith((metadata.PNG_MAGIC, metadata.JPEG_MAGIC)):
        return _describe(_open(file, head), file, head, bands, wanted_size)

    def stripped() -> Picture:
        data, orientation = metadata.without_metadata(_whole(file))
        bare = _describe(_open(io.BytesIO(data), head), file, head, bands, wanted_size)
        return bare._replace(
            load=lambda: bare.load()._replace(orientation=orientation),
            frame=lambda: bare.frame()._replace(orientation=orientation),
        )

    try:
        picture = _describe(_open(file, head), file, head, bands, wanted_size)
    except (OSError, ValueError, SyntaxError):
        return stripped()

    def load() -> Raster:
        try:
            return picture.load()
        except (ValueError, SyntaxError):  # a PNG's metadata may also follow its pixels
            return stripped().load()

    return picture._replace(load=load)


def _whole(file: IO[bytes], most: int = -1) -> bytes:
    file.seek(0)
    return file.read(most)


def _open(file: IO[bytes], head: bytes) -> Image.Image:
    file.seek(0)
    if is_heif(head):
        try:
            from pillow_heif import HeifImageFile
        except ImportError as error:
            raise UldaError('HEIC needs the heic extra: pip install ".[heic]"') from error
        return HeifImageFile(file)
    if head.startswith((metadata.PNG_MAGIC, metadata.JPEG_MAGIC)):  # spares loading every plug-in
        return Image.open(file, formats=("JPEG", "PNG"))
    if not head:
        raise UnidentifiedImageError
    return Image.open(file, formats=formats())


def _describe(
    image: Image.Image, file: IO[bytes], head: bytes, bands: tuple[int, ...], wanted_size: int
) -> Picture:
    deep_colour = _deep_colour_reader(image, file, head)
    dtype = np.dtype("u2" if deep_colour else ImageMode.getmode(image.mode).typestr)
    pixel_bytes = 8 if deep_colour else 4
    check_size(*image.size, image.width * image.height * pixel_bytes)
    width, height = image.size
    if deep_colour:
        nbytes = image.width * image.height * pixel_bytes
        return Picture(
            lambda: from_samples(deep_colour(), bands),
            lambda: Frame(width, height),
            nbytes,
            "16-bit",
        )
    image.draft(None, (2 * wanted_size, 2 * wanted_size))
    frames = 1 if image.format in _ONE_PICTURE else getattr(image, "n_frames", 1)
    mode = "RGB" if image.mode in ("P", "PA") else "L" if image.mode == "1" else image.mode
    each = Image.getmodebands(mode)
    chosen = band_indices(bands, frames * each)

    def band(index: int) -> np.ndarray:
        if frames > 1:
            image.seek(index // each)
        return np.asarray(image.convert(mode).getchannel(index % each) if each > 1 else image)

    def load() -> Raster:
        image.load()
        orientation = metadata.orientation_of(image)
        if chosen and image.mode != "1":
            return Raster(np.dstack([band(index) for index in chosen]), orientation)
        return Raster(
            np.atleast_3d(np.asarray(image)) if dtype.itemsize > 1 else image, orientation
        )

    def frame() -> Frame:
        if image.format == "TIFF":  # which Pillow turns by itself
            return Frame(width, height)
        if image.format == "PNG" and not {"exif", "Raw profile type exif", "xmp"} & set(image.info):
            # Pillow would decode the pixels to see what follows them.
            return Frame(width, height, metadata.png_orientation(_whole(file)))
        return Frame(width, height, metadata.orientation_of(image))

    depth = "16-bit" if image.format == "PPM" and image.mode == "I" else depth_of(dtype)
    unused = "" if bands else unused_note(each, frames * each)
    return Picture(load, frame, image.width * image.height * pixel_bytes, depth, unused)


def _deep_colour_reader(
    image: Image.Image, file: IO[bytes], head: bytes
) -> Callable[[], np.ndarray] | None:
    if image.mode not in ("RGB", "RGBA"):
        return None
    if image.format == "JPEG2000" and (start := head.find(_JPEG2000_SIZE_MARKER)) >= 0:
        import imagecodecs

        if head[start + 42 : start + 43] > b"\x07":  # the first component's bits, less one
            return lambda: imagecodecs.jpeg2k_decode(_whole(file))
    if image.format == "PPM":
        (tile,) = image.tile  # type: ignore[attr-defined]
        if tile.codec_name == "ppm" and tile.args[-1] > 255:
            shape = (image.height, image.width, 3)
            return lambda: np.ndarray(shape, ">u2", _whole(file), tile.offset)
    return None


def _load_deep_png(file: IO[bytes], bands: tuple[int, ...]) -> Raster:
    import imagecodecs

    data = _whole(file)
    return from_samples(imagecodecs.png_decode(data), bands, metadata.png_orientation(data))
