"""Cutting regions out of an open picture, which is decoded once for all of them."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import Box, Frame
from ulda_jax.images.pictures import Picture, Raster


def cutter(picture: Picture) -> Callable[[Box], Picture]:
    """Prepare to cut a picture. Nothing is decoded until a part is loaded.

    Args:
        picture: Open, and to be decoded at its full size.

    Returns:
        A function from a box in the upright image to that part, as a picture of its own.
    """

    @cache
    def whole() -> Raster | Exception:
        try:
            return picture.load()
        except Exception as error:  # or a damaged file would be decoded again for each region
            return error

    def load(box: Box) -> Raster:
        if picture.load_part:
            return picture.load_part(_stored(box, picture.frame()))
        if isinstance(raster := whole(), Exception):
            raise raster.with_traceback(None)
        return _cropped(raster, box)

    return lambda box: picture._replace(
        load=partial(load, box), frame=lambda: Frame(box.width, box.height), load_part=None
    )


def _stored(box: Box, frame: Frame) -> Box:
    (width, height), (left, top, right, bottom) = frame.upright, box.corners
    if not (0 <= left < right <= width and 0 <= top < bottom <= height):
        raise UldaError(f"the box does not lie within its image of {width}×{height}")
    return frame.as_stored(box)


def _cropped(raster: Raster, box: Box) -> Raster:
    values, alpha = raster.values, raster.alpha
    width, height = values.shape[1::-1] if isinstance(values, np.ndarray) else values.size
    left, top, right, bottom = _stored(box, Frame(width, height, raster.orientation)).corners
    if not isinstance(values, np.ndarray):
        return raster._replace(values=values.crop((left, top, right, bottom)))
    part = np.s_[top:bottom, left:right]
    return raster._replace(values=values[part], alpha=None if alpha is None else alpha[part])
