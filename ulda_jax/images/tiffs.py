"""Reading TIFF files: any depth, and any number of bands, channels and pages.

A file's bands are numbered through the samples of a page, then through its channels, and then
through its other pages.
"""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ulda_jax.images import masks, pillow_formats
from ulda_jax.images.pictures import (
    Picture,
    Raster,
    band_indices,
    check_size,
    depth_of,
    unused_note,
)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # or it prints of each odd tag

_MOST_BANDS = 32
_COLOUR_SAMPLES: dict[int, int] = {
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


class _Stack(NamedTuple):
    read: Callable[[int], np.ndarray]  # a page, in tifffile's five axes
    pages: int
    channels: int = 1  # of the pages, how many at the start make one picture
    nbytes: int = 0  # if reading one page reads them all


def open_picture(
    file: IO[bytes], bands: tuple[int, ...], wanted_size: int, join_channels: bool
) -> Picture:
    """Open a TIFF file.

    Args:
        file: The open file.
        bands: The ones to show, counted from 1. By default, the first page.
        wanted_size: The side that the picture will be reduced to.
        join_channels: Whether that default takes the first page of each channel.

    Returns:
        The picture, with only its header read.
    """
    try:
        tiff = tifffile.TiffFile(file, _multifile=False)  # or each of a set would open them all
        page = tiff.pages.first
        dtype = np.dtype(np.uint8 if page.dtype == np.bool_ else page.dtype)
    except Exception:  # Pillow forgives some damage that tifffile does not
        return pillow_formats.open_picture(file, bands, wanted_size)
    if (unusual := _unusual_picture(tiff, bands)) and (join_channels or bands):
        return unusual
    stack, samples = _stack(tiff), page.samplesperpixel
    if is_palette := page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        samples, dtype = samples + 2, np.dtype(np.uint8)
    each = samples * page.imagedepth
    colours = 3 if is_palette else min(_COLOUR_SAMPLES.get(page.photometric, 1), samples)
    extras = dict(zip(range(colours, samples), page.extrasamples, strict=False))
    alphas = [index for index, kind in extras.items() if kind != EXTRASAMPLE.UNSPECIFIED][:1]
    composite = stack.channels > 1 and each == 1 and not bands
    if bands:
        chosen, alphas = band_indices(bands, stack.pages * each), []
    else:
        shown = stack.channels if composite and join_channels else samples
        chosen = [index for index in range(shown) if index not in alphas][: max(colours, 3)]
    needed = sorted({index // each for index in chosen})
    nbytes = max(stack.nbytes, page.nbytes * len(needed))
    check_size(page.imagewidth, page.imagelength, nbytes)

    def load() -> Raster:
        pages = {number: _planes(stack.read(number), page) for number in needed}
        planes = [pages[index // each][index % each] for index in chosen + alphas]
        whole = pages[needed[0]].transpose(1, 2, 0)
        in_order = chosen + alphas == list(range(len(planes))) and len(needed) == 1
        values = whole[..., : len(planes)] if in_order else np.dstack(planes)
        raster = Raster(values[..., : len(chosen)], _orientation(page), no_data=_no_data(page))
        if alphas and (is_palette or masks.is_mask(values[..., -1:], values[..., :-1])):
            raster = raster._replace(alpha=values[..., -1:])
        elif alphas:
            raster = raster._replace(unused=unused_note(len(chosen), stack.pages * each))
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            return raster._replace(meaning="negative")
        if len(chosen) == 4:
            return raster._replace(meaning="CMYK")
        if raster.alpha is not None and extras[alphas[0]] == EXTRASAMPLE.ASSOCALPHA:
            return raster._replace(meaning="premultiplied")
        return raster

    def load_ordinary() -> Raster:
        """Pillow knows more colour spaces, and tifffile more compressions."""
        if alphas and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK):
            with suppress(Exception):  # Pillow would take the band for a mask, unseen
                return load()
        with suppress(Exception):
            return pillow_formats.open_picture(file, (), wanted_size).load()
        return load()

    ordinary = dtype == np.uint8 and each == colours + len(alphas) and not bands
    ordinary &= len(needed) == 1
    unused = "" if bands else unused_note(len(chosen + alphas), stack.pages * each)
    composite |= unusual is not None
    return Picture(load_ordinary if ordinary else load, nbytes, depth_of(dtype), unused, composite)


def _unusual_picture(tiff: tifffile.TiffFile, bands: tuple[int, ...]) -> Picture | None:
    """A picture that the first page does not show.

    Given an array `[H,W,bands]`, tifffile stores each row as a page. Cameras put a preview first.
    """
    try:
        first = tiff.pages.first
        whole = next(series for series in tiff.series if not series.keyframe.is_reduced)
        height, width, count = (*whole.shape, 1)[:3]
    except Exception:
        return None
    if first.is_reduced:
        found = whole.axes in ("YX", "YXS")
    else:
        found = whole.axes == "QYX" and count <= min(_MOST_BANDS, height / 2, width / 2)
    if not found:
        return None
    chosen = band_indices(bands, count) or list(range(min(count, 3)))
    check_size(width, height, whole.nbytes)

    def load() -> Raster:
        values = np.atleast_3d(whole.asarray(maxworkers=1))[..., chosen]
        return Raster(values, _orientation(first), no_data=_no_data(first))

    unused = "" if bands else unused_note(len(chosen), count)
    return Picture(load, whole.nbytes, depth_of(whole.dtype), unused, composite=True)


def _stack(tiff: tifffile.TiffFile) -> _Stack:
    first = tiff.pages.first
    pages: list[Any] = [first]
    with suppress(Exception):  # damage past the first page does not cost that page
        later = (page.aspage() for page in tiff.pages[1:])
        pages += (page for page in later if not (page.is_reduced or page.is_mask))
    plain = _Stack(lambda number: pages[number].asarray(squeeze=False, maxworkers=1), len(pages))
    try:
        series = tiff.series[0]
    except Exception:  # nor does a description that makes no sense
        return plain
    outer = series.shape[: series.ndim - first.ndim]
    if series.is_truncated:  # only the first page has a header

        def read_all(number: int) -> np.ndarray:
            return series.asarray().reshape(-1, *first.shaped)[number]

        plain = _Stack(read_all, math.prod(outer), nbytes=series.nbytes)
    axis = series.axes[: len(outer)].find("C")
    if axis < 0 or math.prod(outer) > plain.pages:
        return plain
    order = np.moveaxis(np.arange(math.prod(outer)).reshape(outer), axis, -1).ravel().tolist()
    order += range(len(order), plain.pages)
    return plain._replace(read=lambda number: plain.read(order[number]), channels=outer[axis])


def _planes(pixels: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    """`[bands,H,W]`, from axes of separate samples, depth, height, width and packed samples."""
    planes = pixels.transpose(1, 0, 4, 2, 3).reshape(-1, *pixels.shape[2:4])
    if page.photometric == PHOTOMETRIC.PALETTE and (palette := page.colormap) is not None:
        levels = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        return np.concatenate([levels[:, planes[0].astype(np.uint16)], planes[1:].astype(np.uint8)])
    if isinstance(page.bitspersample, int) and page.bitspersample < 8:
        return planes.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    return np.abs(planes) if planes.dtype.kind == "c" else planes


def _orientation(page: tifffile.TiffPage) -> int:
    value = page.tags.valueof("Orientation", 1)
    return int(value) if isinstance(value, int) else 1


def _no_data(page: tifffile.TiffPage) -> float | None:
    try:
        return float(page.tags.valueof("GDAL_NODATA"))
    except (TypeError, ValueError):
        return None
