"""A grid over an image, and which of its tiles have anything in them."""

import numpy as np

from ulda_jax._base.files import cache_dir
from ulda_jax._base.progress import Progress
from ulda_jax._base.records import Records
from ulda_jax.images import depth, survey
from ulda_jax.images.boxes import Box, Region, Size, whole_of
from ulda_jax.images.decoding import Entry
from ulda_jax.images.pictures import EIGHT_BIT, Picture
from ulda_jax.images.preprocessing import AUTO, Preprocessing
from ulda_jax.images.reading import DECODING_VERSION, Reader, render

_AVERAGED = 4  # pixels each way, which evens out noise and keeps a small object
_EVEN, _LIGHT, _DARK = 10, 200, 16  # grey levels


def grid(size: Size, side: int) -> list[Box]:
    """Cover an image with tiles. Those along the right and bottom edges may be smaller.

    Args:
        size: The image's.
        side: A tile's, in pixels.

    Returns:
        The tiles, row by row.
    """
    width, height = size
    return [
        Box(x, y, min(side, width - x), min(side, height - y))
        for y in range(0, height, side)
        for x in range(0, width, side)
    ]


def filled_tiles(
    image: Entry, facts: survey.Facts, size: Size, side: int, progress: Progress
) -> list[Box]:
    """Find the tiles of an image that are not blank. They are cached by its content.

    Args:
        image: A `UldaError` says why it cannot be read.
        facts: Its own.
        size: Its own, upright.
        side: A tile's, in pixels.
        progress: Told how many tiles have been looked at.

    Returns:
        Those tiles, row by row.
    """
    records = Records(cache_dir("survey") / f"tiles-{DECODING_VERSION}.sqlite")
    boxes, key = grid(size, side), facts.digest + str(side).encode()
    if (blank := records.get([key]).get(key)) is None:
        found = bytearray()
        with Reader(Preprocessing(1, pixel_range=AUTO)) as reader:
            for box in boxes:
                with reader.opened(Region(whole_of(image.content), image.name, box)) as picture:
                    found.append(_is_blank(picture))
                progress("Finding blank tiles", len(found), len(boxes))
        blank = bytes(found)
        if survey.still_holds(facts, image):
            records.put({key: blank})
    return [box for box, is_blank in zip(boxes, blank, strict=True) if not is_blank]


def _is_blank(picture: Picture) -> bool:
    """One colour throughout, or evenly light or dark, as glass, paper and a black field are.

    Deep pixels have no light or dark until their range is found, from the tiles that are kept.
    """
    if picture.depth != EIGHT_BIT:
        raster = picture.load()
        values = depth.as_floats(np.asarray(raster.values), raster.no_data)
        return not (np.fmax.reduce(values, (0, 1)) > np.fmin.reduce(values, (0, 1))).any()
    image = render(picture, AUTO)[0]
    low, high = np.reshape(image.getextrema(), (-1, 2)).T
    if (low == high).all():
        return True
    low, high = np.reshape(image.reduce(_AVERAGED).getextrema(), (-1, 2)).T
    return bool((high - low).max() <= _EVEN and (low.min() >= _LIGHT or high.max() <= _DARK))
