"""Decoding one image, by the same rules at training and at prediction."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ulda_jax._base.errors import UldaError
from ulda_jax.images import depth, fits, metadata, pillow_formats, ranges
from ulda_jax.images.boxes import Box, Frame, Region, Whole, image_key
from ulda_jax.images.cutting import cutter
from ulda_jax.images.pictures import EIGHT_BIT, MAX_PIXELS, Picture, Raster, depth_of, from_samples
from ulda_jax.images.preprocessing import AUTO, UNSTATED, PixelRange, Preprocessing

DECODING_VERSION = 5  # raise it when the same files would decode differently
MAX_FILE_BYTES = 2**30
TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ROWS_AT_A_TIME = 256
_IGNORE_PILLOW = ("ignore", None, Warning, re.compile(r"PIL\."), 0)
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Content = Whole | Region
"""A file, its bytes, pixels [H,W] or [H,W,C], or a region of one of those."""


class Decoded(NamedTuple):
    """A model's input. `notes` has the file's depth, then a line for each remark to its owner."""

    pixels: np.ndarray
    notes: str
    blank: str = ""  # says so if the range has left nothing of the picture


def decode(content: Content, preprocessing: Preprocessing) -> np.ndarray:
    """Turn one image into a model's input. A `UldaError` says why it cannot be.

    Args:
        content: A file, its bytes, or pixels.
        preprocessing: The model's settings.

    Returns:
        uint8 pixels of `preprocessing.shape`.
    """
    with opened(content, preprocessing) as picture:
        return preprocess(picture, preprocessing).pixels


def open_image(
    content: Content, wanted_size: int, preprocessing: Preprocessing | None = None
) -> Image.Image:
    """Open an image to be shown. A `UldaError` says why it cannot be.

    Args:
        content: A file, its bytes, or pixels.
        wanted_size: A JPEG may be reduced, to twice this.
        preprocessing: Gives the bands and the range to show.

    Returns:
        The picture, upright and opaque, in 8-bit grey or RGB.
    """
    preprocessing = (
        replace(preprocessing, size=wanted_size) if preprocessing else Preprocessing(wanted_size)
    )
    with opened(content, preprocessing) as picture:
        return render(picture, preprocessing.pixel_range)[0]


def upright_pixels(image: Image.Image) -> np.ndarray:
    """Turn a PIL image into pixels that decode as its file would.

    Args:
        image: In any mode. Its EXIF orientation is applied.

    Returns:
        Grey, RGB or RGBA pixels, in the image's own depth.
    """
    image.load()
    turn = _TO_UPRIGHT.get(metadata.orientation_of(image))
    if image.has_transparency_data:
        image = _in_mode(image, "RGBA")
    elif Image.getmodebase(image.mode) != "L":
        image = _in_mode(image, "RGB")
    return np.asarray(image if turn is None else image.transpose(turn))


@contextmanager
def opened(content: Content, preprocessing: Preprocessing) -> Iterator[Picture]:
    """Open an image and read its header.

    Args:
        content: A file, its bytes, or pixels.
        preprocessing: Gives the bands, and the size that will be wanted.

    Returns:
        A context with the picture. Whatever goes wrong with the file, in opening it or in the
        block, is raised as a `UldaError`.
    """
    if isinstance(content, Region):
        with Reader(preprocessing) as reader, reader.opened(content) as picture:
            yield picture
    elif isinstance(content, np.ndarray):
        with explained():
            yield Picture(
                lambda: from_samples(content, preprocessing.bands),
                lambda: Frame(content.shape[1], content.shape[0]),
                content.nbytes,
                depth_of(content.dtype),
            )
    else:
        with explained(), _open_file(content) as file:
            yield _open_picture(file, preprocessing)


class Reader(ExitStack):
    """Opens images in turn. It keeps a region's image open, and decoded, for the next region."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.preprocessing = preprocessing
        self._open: tuple[Region, Callable[[Box], Picture]] | None = None

    @contextmanager
    def opened(self, content: Content) -> Iterator[Picture]:
        """Do as the function `opened` does.

        Args:
            content: An image, or a region.

        Returns:
            A context with the picture.
        """
        if self._open and image_key(self._open[0]) != image_key(content):
            self._open = None
            self.close()
        if not isinstance(content, Region):
            with opened(content, self.preprocessing) as picture:
                yield picture
            return
        if self._open is None:
            # No JPEG is reduced, or a region's pixels would depend on the others' sizes.
            full = replace(self.preprocessing, size=MAX_PIXELS)
            self._open = content, cutter(self.enter_context(opened(content.whole, full)))
        with explained():
            yield self._open[1](content.box)


def whole_frame(whole: Whole) -> Frame:
    """Read an image's size and orientation from its header.

    Args:
        whole: A `UldaError` says why it cannot be read.

    Returns:
        The frame.
    """
    with opened(whole, Preprocessing(MAX_PIXELS, pixel_range=AUTO)) as picture:
        return picture.frame()


@contextmanager
def explained() -> Iterator[None]:
    """Give a context for reading a file.

    Returns:
        A context that raises whatever goes wrong in it as a `UldaError`.
    """
    # Pillow warns of odd metadata. `catch_warnings` would not be safe with several threads.
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE_PILLOW)
    try:
        yield
    except UldaError:
        raise
    except Image.DecompressionBombError as error:
        raise UldaError(f"more than the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UldaError("not a readable image") from error
    except MemoryError as error:
        raise UldaError("too large for the free memory") from error
    except Exception as error:  # decoders raise all manner of errors on damaged files
        raise UldaError(getattr(error, "strerror", None) or str(error) or "damaged") from error
    finally:
        if _IGNORE_PILLOW in filters:
            filters.remove(_IGNORE_PILLOW)


def preprocess(picture: Picture, preprocessing: Preprocessing) -> Decoded:
    """Decode an open picture into a model's input.

    Args:
        picture: From `opened`.
        preprocessing: The model's settings.

    Returns:
        The pixels, and notes for their owner.
    """
    image, remarks, blank = render(picture, preprocessing.pixel_range)
    image = _in_mode(image, "L" if preprocessing.channels == 1 else "RGB")
    square = _padded if preprocessing.pad else _stretched
    pixels = np.asarray(square(image, preprocessing.size)).reshape(preprocessing.shape)
    notes = "\n".join(filter(None, (picture.depth, *remarks)))
    return Decoded(255 - pixels if preprocessing.invert else pixels, notes, blank)


def _open_file(content: Path | bytes) -> IO[bytes]:
    if isinstance(content, bytes):
        return io.BytesIO(content)
    size = content.stat().st_size
    if size == 0:  # as are pipes and devices, which could keep a reader waiting
        raise UldaError("empty file")
    return content.open("rb")


def _open_picture(file: IO[bytes], preprocessing: Preprocessing) -> Picture:
    head = file.read(len(fits.MAGIC))
    # Of a TIFF, only the pages and the parts that are shown are ever read.
    if not head.startswith(TIFF_MAGICS) and file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
        raise UldaError(f"more than the limit of {MAX_FILE_BYTES:,} bytes")
    if head == fits.MAGIC:
        return fits.open_picture(file, preprocessing.bands, preprocessing.size)
    if not head.startswith(TIFF_MAGICS):
        return pillow_formats.open_picture(file, preprocessing.bands, preprocessing.size)
    from ulda_jax.images import tiffs  # slow to import

    file.seek(0)
    return tiffs.open_picture(file, preprocessing)


def render(picture: Picture, pixel_range: PixelRange) -> tuple[Image.Image, list[str], str]:
    """Decode an open picture at its own size.

    Args:
        picture: From `opened`.
        pixel_range: Black and white, if it is deep.

    Returns:
        It upright and opaque in 8-bit grey or RGB, remarks for its owner, and `Decoded.blank`.
    """
    # Each step lets go of the one before, since any of them may take hundreds of megabytes.
    raster, misfit = picture.load(), ranges.Misfit()
    unused = raster.unused or picture.unused
    if isinstance(raster.values, np.ndarray):
        if picture.depth != EIGHT_BIT:
            misfit = ranges.misfit(raster.values, pixel_range, raster.no_data)
        raster = raster._replace(
            values=depth.to_eight_bits(raster.values, pixel_range, raster.no_data),
            alpha=None if raster.alpha is None else depth.to_eight_bits(raster.alpha, UNSTATED),
        )
        raster = Raster(_from_levels(raster), raster.orientation)
    remarks = [unused, misfit.remark, _doubtful_alpha(raster.values)]
    image, turn = _opaque(raster.values), _TO_UPRIGHT.get(raster.orientation)
    del raster
    return image if turn is None else image.transpose(turn), remarks, misfit.blank


def _doubtful_alpha(image: Any) -> str:
    """A PNG or an array with four bands has no way to say that the last is infrared."""
    if image.mode not in ("LA", "RGBA"):
        return ""
    if sum(image.histogram()[-256:][1:250]) <= image.width * image.height / 2:
        return ""
    return (
        "the last band is marked as alpha and makes most pixels partly transparent (if it is "
        f"data, give --bands={'1' if image.mode == 'LA' else '1,2,3'})"
    )


def _from_levels(raster: Raster) -> Image.Image:
    levels = np.asarray(raster.values)
    if levels.shape[2] == 2:  # as red and green
        levels = np.pad(levels, ((0, 0), (0, 0), (0, 1)))
    planes = [Image.fromarray(levels[..., band]) for band in range(levels.shape[2])]
    if raster.meaning == "negative":
        planes = [ImageOps.invert(plane) for plane in planes]
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[len(planes)]
    if raster.alpha is None or mode == "CMYK":
        return Image.merge(mode, planes)
    alpha = "a" if raster.meaning == "premultiplied" else "A"
    merged = Image.merge(mode + alpha, [*planes, Image.fromarray(raster.alpha[..., 0])])
    return _in_mode(merged, mode + "A")


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _opaque(image: Any) -> Image.Image:
    if not image.has_transparency_data:
        return _in_mode(image, "L" if image.mode in ("1", "L") else "RGB")
    flat = Image.new("RGB", image.size)
    for ground in ("white", "black"):
        for top in range(0, image.height, _ROWS_AT_A_TIME):
            box = (0, top, image.width, min(top + _ROWS_AT_A_TIME, image.height))
            strip = image.crop(box).convert("RGBA")
            flat.paste(Image.alpha_composite(Image.new("RGBA", strip.size, ground), strip), box)
        if np.min(flat.getextrema()) < 240:  # or else the ink is white, and has vanished
            break
    return flat


def _stretched(image: Image.Image, size: int) -> Image.Image:
    return image.resize((size, size), Image.Resampling.LANCZOS)


def _padded(image: Image.Image, size: int) -> Image.Image:
    """Centred on the median colour of its own border, which is usually its background."""
    width, height = (max(1, round(side * size / max(image.size))) for side in image.size)
    fitted = image.resize((width, height), Image.Resampling.LANCZOS)
    pixels = np.atleast_3d(np.asarray(fitted))
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    square = Image.new(image.mode, (size, size), tuple(map(int, np.median(border, axis=0))))
    square.paste(fitted, ((size - width) // 2, (size - height) // 2))
    return square
