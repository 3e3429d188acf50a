"""Reading TIFF files: any depth, and any number of bands, channels and pages.

A file's bands are numbered through the samples of a page, then through its channels, and then
through its other pages. The slices of a stack along z are projected onto its first.
"""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import IO, Any, NamedTuple

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ulda_jax._base.errors import UldaError
from ulda_jax.images import masks, pillow_formats, tiff_parts
from ulda_jax.images.boxes import Box, Frame
from ulda_jax.images.pictures import (
    Picture,
    Raster,
    band_indices,
    check_size,
    depth_of,
    unused_note,
)
from ulda_jax.images.preprocessing import UNSTATED, Preprocessing

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # or it prints of each odd tag

_MOST_BANDS = 32
_MOST_PROJECTED_BYTES = 2**33
_COLOUR_SAMPLES: dict[int, int] = {
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


class _Stack(NamedTuple):
    read: Callable[[int, Box | None], np.ndarray]  # a page or a part, in tifffile's five axes
    pages: int
    channels: int = 1  # of the pages, how many at the start make one picture
    slices: Sequence[int] = (0,)  # the page at which each slice of that picture starts
    nbytes: int = 0  # if reading one page reads them all


def open_picture(file: IO[bytes], preprocessing: Preprocessing) -> Picture:
    """Open a TIFF file.

    Args:
        file: The open file.
        preprocessing: Gives the bands and slices to show, and the size that will be wanted.

    Returns:
        The picture, with only its header read.
    """
    bands, wanted_size = preprocessing.bands, preprocessing.size
    # Models from before ranges were stored have only ever seen a file's first page.
    join_channels = preprocessing.pixel_range != UNSTATED
    try:
        tiff = tifffile.TiffFile(file, _multifile=False)  # or each of a set would open them all
        page = tiff.pages.first
        dtype = np.dtype(np.uint8 if page.dtype == np.bool_ else page.dtype)
    except Exception:  # Pillow forgives some damage that tifffile does not
        return pillow_formats.open_picture(file, bands, wanted_size)
    if (unusual := _unusual_picture(tiff, bands)) and (join_channels or bands):
        return unusual
    stack, samples = _stack(tiff), page.samplesperpixel
    several = stack.channels > 1 and join_channels and not preprocessing.first_slice
    if is_palette := not several and _has_colour_table(page):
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
    slices, in_slice = len(stack.slices) * page.imagedepth, stack.channels * samples
    # Bands past the first slice, or of a stack with only one, choose among the slices.
    projected = slices > 1 and join_channels and not preprocessing.first_slice
    projected &= not bands or (in_slice > 1 and max(chosen) < in_slice)
    nbytes = max(stack.nbytes, page.nbytes * (len(needed) + 2 * projected))
    frame = Frame(page.imagewidth, page.imagelength, _orientation(page))
    in_parts = not stack.nbytes and tiff_parts.suits(page)
    used = len(chosen) * (slices if projected else 1)

    def check(box: Box | None) -> None:
        width, height = box[2:] if box else frame[:2]
        share = width * height / (frame.width * frame.height)
        hint = "; --tile reads it in parts" if in_parts and not box else ""
        check_size(width, height, round(share * nbytes), hint)
        if (
            projected
            and share * page.nbytes * len(needed) * len(stack.slices) > _MOST_PROJECTED_BYTES
        ):
            raise UldaError(f"a stack of more than the limit of {_MOST_PROJECTED_BYTES:,} bytes")

    def planes_of(number: int, box: Box | None) -> np.ndarray:
        if not projected:
            return _planes(stack.read(number, box), page, is_palette)
        volumes = (_planes(stack.read(n + number, box), page, is_palette) for n in stack.slices)
        return _projection(x for v in volumes for x in v.reshape(-1, samples, *v.shape[1:]))

    def load(box: Box | None = None) -> Raster:
        check(box)
        pages = {number: planes_of(number, box) for number in needed}
        planes = [pages[index // each][index % each] for index in chosen + alphas]
        whole = pages[needed[0]].transpose(1, 2, 0)
        in_order = chosen + alphas == list(range(len(planes))) and len(needed) == 1
        values = whole[..., : len(planes)] if in_order else np.dstack(planes)
        raster = Raster(values[..., : len(chosen)], frame.orientation, no_data=_no_data(page))
        raster = raster._replace(colour=colours > 1 and samples == colours + len(alphas))
        if alphas and (is_palette or masks.is_mask(values[..., -1:], values[..., :-1])):
            raster = raster._replace(alpha=values[..., -1:])
        elif alphas:
            raster = raster._replace(unused=unused_note(used, stack.pages * each), colour=False)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            return raster._replace(meaning="negative")
        if len(chosen) == 4:
            return raster._replace(meaning="CMYK")
        if raster.alpha is not None and extras[alphas[0]] == EXTRASAMPLE.ASSOCALPHA:
            return raster._replace(meaning="premultiplied")
        return raster

    def load_ordinary() -> Raster:
        """Pillow knows more colour spaces, and tifffile more compressions."""
        check(None)
        if alphas and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK):
            with suppress(Exception):  # Pillow would take the band for a mask, unseen
                return load()
        with suppress(Exception):
            return pillow_formats.open_picture(file, (), wanted_size).load()
        return load()

    ordinary = dtype == np.uint8 and each == colours + len(alphas) and not bands
    ordinary &= len(needed) == 1 and not projected
    unused = unused_note(used // len(chosen) * len(chosen + alphas), stack.pages * each)
    unused = "" if bands else unused
    composite |= unusual is not None or slices > 1 or stack.channels > 1
    if not in_parts:
        check(None)
    return Picture(
        load_ordinary if ordinary else load,
        lambda: frame,
        nbytes,
        depth_of(dtype),
        unused,
        composite,
        load if in_parts else None,
    )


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
        return Raster(values, _orientation(first), no_data=_no_data(first), colour=first.is_reduced)

    unused = "" if bands else unused_note(len(chosen), count)
    frame = Frame(width, height, _orientation(first))
    return Picture(load, lambda: frame, whole.nbytes, depth_of(whole.dtype), unused, composite=True)


def _stack(tiff: tifffile.TiffFile) -> _Stack:
    first = tiff.pages.first
    pages: list[Any] = [first]
    with suppress(Exception):  # damage past the first page does not cost that page
        later = (page.aspage() for page in tiff.pages[1:])
        pages += (page for page in later if not (page.is_reduced or page.is_mask))
    parts = cache(lambda: tiff_parts.reader(first))

    def read(number: int, box: Box | None) -> np.ndarray:
        page = pages[number]
        return parts()(page, box) if box else page.asarray(squeeze=False, maxworkers=1)

    plain = _Stack(read, len(pages))
    try:
        series = tiff.series[0]
    except Exception:  # nor does a description that makes no sense
        return plain
    outer = series.shape[: series.ndim - first.ndim]
    if series.is_truncated:  # only the first page has a header
        whole = cache(lambda: series.asarray().reshape(-1, *first.shaped))
        plain = _Stack(lambda number, _: whole()[number], math.prod(outer), nbytes=series.nbytes)
    if math.prod(outer) > plain.pages:
        return plain
    axes, numbers = series.axes[: len(outer)], np.arange(math.prod(outer)).reshape(outer)
    if "C" in axes:
        numbers, axes = np.moveaxis(numbers, axes.index("C"), -1), axes.replace("C", "") + "C"
    order = [*numbers.ravel().tolist(), *range(numbers.size, plain.pages)]
    sizes = dict(zip(axes, numbers.shape, strict=True))
    stride = math.prod(numbers.shape[axes.find("Z") + 1 :])
    return plain._replace(
        read=lambda number, box: plain.read(order[number], box),
        channels=sizes.get("C", 1),
        slices=range(0, sizes.get("Z", 1) * stride, stride),
    )


def _projection(slices: Iterator[np.ndarray]) -> np.ndarray:
    """The brightest of each pixel, or the darkest if that shows far more, as in bright field."""
    brightest, darkest = (first := next(slices)).copy(), first.copy()
    for planes in slices:
        np.fmax(brightest, planes, out=brightest)
        np.fmin(darkest, planes, out=darkest)
    step = max(1, max(first.shape) // 512)
    light, dark = (
        np.nan_to_num(x[:, ::step, ::step].astype(float)).std((1, 2)).sum()
        for x in (brightest, darkest)
    )
    return darkest if dark > 1.5 * light else brightest


def _has_colour_table(page: tifffile.TiffPage) -> bool:
    """Past 8 bits, a smooth table only tints measurements, and one that jumps colours a map."""
    if page.photometric != PHOTOMETRIC.PALETTE or (table := page.colormap) is None:
        return False
    jumps = np.abs(np.diff(table[:, 1:257].astype(int))) > table.max() / 4
    return page.bitspersample <= 8 or bool(jumps.any())


def _planes(pixels: np.ndarray, page: tifffile.TiffPage, is_palette: bool) -> np.ndarray:
    """`[bands,H,W]`, from axes of separate samples, depth, height, width and packed samples."""
    planes = pixels.transpose(1, 0, 4, 2, 3).reshape(-1, *pixels.shape[2:4])
    if is_palette and (palette := page.colormap) is not None:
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
