"""Pixels of more than 8 bits: the range that a data set's values span, and scaling by it."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from ulda_jax.images.preprocessing import PixelRange

Range = tuple[float, float]

_WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)
_USUAL_FILL_VALUES = (-999, -9999, -99999, -32768, -32767)
_VALUES_AT_A_TIME = 2**20
_LOOKED_AT = 2**20  # the most pixels of an image that decide its range


def to_eight_bits(
    values: np.ndarray, pixel_range: PixelRange, no_data: float | None = None
) -> np.ndarray:
    """Scale pixels of any depth to 0–255.

    Args:
        values: `[H,W,K]`.
        pixel_range: Black and white. Without numbers in it, the image's own values decide.
        no_data: A value that marks missing pixels, which become black.

    Returns:
        uint8 pixels of the same shape.
    """
    if values.dtype == np.uint8:
        return values
    shared = isinstance(pixel_range, tuple)
    black, white = pixel_range if isinstance(pixel_range, tuple) else _own_range(values, no_data)
    levels = np.empty(values.shape, np.uint8)
    for rows, strip in _strips(values, no_data, fill=black if shared else 0.0):
        scaled = (strip.clip(black, white) - black) * (255 / (white - black or 1))
        levels[rows] = np.round(scaled.clip(0, 255))
    return levels


def _strips(
    values: np.ndarray, no_data: float | None, fill: float
) -> Iterator[tuple[slice, np.ndarray]]:
    """A few rows at a time, since a whole image in floats can take gigabytes."""
    step = max(1, _VALUES_AT_A_TIME // values[0].size)
    for start in range(0, len(values), step):
        strip = _floats(values[start : start + step], no_data)
        yield slice(start, start + step), np.nan_to_num(strip, False, fill, fill, fill)


def _floats(values: np.ndarray, no_data: float | None) -> np.ndarray:
    with np.errstate(over="ignore"):
        floats = values.astype(np.float32)
        if no_data is not None:  # its text may have fewer digits than the pixels
            floats[np.isclose(floats, np.float32(no_data), rtol=1e-6, atol=0)] = np.nan
    return floats


def _own_range(values: np.ndarray, no_data: float | None) -> Range:
    """White is the top of the smallest usual range that holds the image; failing that, stretch."""
    ends = np.array([(strip.min(), strip.max()) for _, strip in _strips(values, no_data, 0.0)])
    low, high = float(ends.min()), float(ends.max())
    if values.dtype.kind == "f":
        # Filtering overshoots a little. A float image that barely uses a range has another unit.
        whites = [w for w in (1, *_WHITE_LEVELS) if w / 16 <= high <= 1.1 * w and low >= -high / 10]
    else:
        whites = [w for w in _WHITE_LEVELS if low >= 0 and high <= w]
    return (0.0, whites[0]) if whites else (low, high)


def extent(values: np.ndarray, no_data: float | None) -> Range | None:
    """Measure what one image's values span, without stray pixels and fill values.

    A value counts if 2% of the pixels reach it, or all of a 3×3 patch: so a small bright object
    counts, and a hot pixel or a dead line does not.

    Args:
        values: `[H,W,K]`.
        no_data: A value that marks missing pixels.

    Returns:
        The lowest and the highest, or None if all is fill.
    """
    step = math.ceil(math.sqrt(values.shape[0] * values.shape[1] / _LOOKED_AT))
    floats = _floats(values[::step, ::step], no_data)
    floats[~(np.abs(floats) < 1e30) | np.isin(floats, _USUAL_FILL_VALUES)] = np.nan
    if np.isnan(floats).all():
        return None
    everything = float(np.nanmin(floats)), float(np.nanmax(floats))
    if values.dtype.kind in "iu":
        # The type's largest value is fill too, unless it is the paper under shades of ink.
        saturated = floats == (top := np.iinfo(values.dtype).max)
        if saturated.mean() < 0.5 or not (floats[~saturated] > top / 4).any():
            floats[saturated] = np.nan
    if not (valid := floats[~np.isnan(floats)]).size:
        return None
    low, high = np.quantile(valid, 0.02, method="higher"), np.quantile(valid, 0.98, method="lower")
    height, width = (max(side - 2, 0) for side in floats.shape[:2])
    patch = [floats[y : y + height, x : x + width] for y in range(3) for x in range(3)]
    low = np.fmin.reduce(reduce(np.maximum, patch), axis=None, initial=low)
    high = np.fmax.reduce(reduce(np.minimum, patch), axis=None, initial=high)
    return (float(low), float(high)) if low < high else everything


def shared_range(extents: Sequence[Range], floating: bool) -> Range:
    """Choose one range for many images, which the most extreme twentieth cannot move.

    Args:
        extents: Each image's `extent`.
        floating: Whether any has float pixels.

    Returns:
        From 0 to a usual white level if the images fill an eighth of that, so that they look like
        their 8-bit copies. Otherwise their own span, in round numbers.
    """
    lows, highs = np.sort(extents, axis=0).T.tolist()
    strays = math.ceil(len(extents) / 20) if len(extents) >= 5 else 0
    low, high = lows[strays], highs[-1 - strays]
    overshoot = 1.1 if floating else 1.0  # as filtering leaves
    for white in (1, *_WHITE_LEVELS) if floating else _WHITE_LEVELS:
        if high <= overshoot * white:
            if low >= -high / 10 and (high - low >= white / 8 or high == low):
                return 0.0, float(white)
            break
    digits = -math.floor(math.log10((high - low or abs(high) or 1) / 2))
    unit = 10.0**-digits
    black, white = math.floor(low / unit) * unit, math.floor(high / unit + 1) * unit
    return round(black, digits), round(white, digits)


def misfit(values: np.ndarray, pixel_range: PixelRange, no_data: float | None) -> str:
    """Check whether the shared range leaves little of an image to see.

    Args:
        values: `[H,W,K]`.
        pixel_range: The data set's.
        no_data: A value that marks missing pixels.

    Returns:
        What to tell the user, or nothing.
    """
    if values.dtype == np.uint8 or not isinstance(pixel_range, tuple):
        return ""
    step = max(1, min(values.shape[:2]) // 128)
    (black, white), own = pixel_range, extent(values[::step, ::step], no_data)
    named = f"the range {black:g} to {white:g} (--pixel_range sets it)"
    margin = (white - black) / 10
    if own and (own[0] < black - margin or own[1] > white + margin):
        return f"values are clipped to {named}"
    if own and 0 < own[1] - black <= (white - black) / 16:
        return f"values fill under a sixteenth of {named}, as if of a lower bit depth"
    return ""
