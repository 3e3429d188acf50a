"""The range from black to white that a data set's deep pixels share, and images that it fails."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ulda_jax.images import stars
from ulda_jax.images.depth import WHITE_LEVELS, Range, as_floats, by_channel, to_eight_bits
from ulda_jax.images.preprocessing import PixelRange

_USUAL_FILL_VALUES = (-999, -9999, -99999, -32768, -32767)
_LOOKED_AT = 2**20  # the most pixels of an image that decide its range
_CHECKED = 128  # the rows or columns of an image that are checked against a range
_FLAT = 0.01  # of the range, which is two grey levels
# A channel that fills less of the common range gets its own. A photograph keeps its colours.
_LEAST_OF_A_BAND, _LEAST_OF_A_COLOUR = 1 / 4, 1 / 32


class Extent(NamedTuple):
    """What one channel of one image spans."""

    low: float
    high: float
    starless: float | None = None  # the high without stars, if there is anything else to see


def extents(values: np.ndarray, no_data: float | None) -> list[Extent | None]:
    """Measure what an image's values span, without stray pixels and fill values.

    A value counts if 2% of the pixels reach it, or all of a 3×3 patch: so a small bright object
    counts, and a hot pixel or a dead line does not.

    Args:
        values: `[H,W,K]`.
        no_data: A value that marks missing pixels.

    Returns:
        The extent of each channel, or None where all is fill.
    """
    step = math.ceil(math.sqrt(values.shape[0] * values.shape[1] / _LOOKED_AT))
    found: list[Extent | None] = []
    for plane in _planes(values[::step, ::step], no_data):
        if np.isnan(plane).all():
            found.append(None)
            continue
        low, high = _span(plane)
        found.append(Extent(low, high, stars.high_without_stars(plane, high, step)))
    return found


def _planes(values: np.ndarray, no_data: float | None) -> np.ndarray:
    """`[K,H,W]` floats, with NaN for fill."""
    floats = as_floats(values, no_data)
    floats[~(np.abs(floats) < 1e30) | np.isin(floats, _USUAL_FILL_VALUES)] = np.nan
    if values.dtype.kind in "iu":
        # The type's largest value is fill too, unless it is the paper under shades of ink.
        saturated = floats == (top := np.iinfo(values.dtype).max)
        others = floats[~saturated & ~np.isnan(floats)]
        is_paper = saturated.mean() >= 0.5 and (others > top / 4).any()
        if not (is_paper or (others.size and np.ptp(others) == 0)):
            floats[saturated] = np.nan
    return np.moveaxis(floats, 2, 0)


def _span(plane: np.ndarray) -> Range:
    valid = plane[~np.isnan(plane)]
    low, high = np.quantile(valid, 0.02, method="higher"), np.quantile(valid, 0.98, method="lower")
    height, width = (max(side - 2, 0) for side in plane.shape)
    patch = [plane[y : y + height, x : x + width] for y in range(3) for x in range(3)]
    low = np.fmin.reduce(reduce(np.maximum, patch), axis=None, initial=low)
    high = np.fmax.reduce(reduce(np.minimum, patch), axis=None, initial=high)
    return (float(low), float(high)) if low < high else (float(valid.min()), float(valid.max()))


def shared_range(
    images: Sequence[Sequence[Extent | None]], floating: bool, colour: bool
) -> tuple[float, ...]:
    """Choose one range for many images, which the most extreme twentieth cannot move.

    Args:
        images: Each image's `extents`, of which at least one is not None.
        floating: Whether any has float pixels.
        colour: Whether their channels are the colours of a photograph, and not stains or bands.

    Returns:
        Black and white. If that would leave a channel dim, black and white for each in turn.
    """
    spans = [
        _common_span([e for image in images for e in image[channel : channel + 1] if e])
        for channel in range(max(map(len, images)))
    ]
    lows, highs = zip(*filter(None, spans), strict=True)
    common = _usual(min(lows), max(highs), floating)
    least = (_LEAST_OF_A_COLOUR if colour else _LEAST_OF_A_BAND) * (max(highs) - min(lows))
    each = [_rounded(*s) if s and 0 < s[1] - s[0] < least else common for s in spans]
    return each[0] if len(set(each)) == 1 else tuple(end for ends in each for end in ends)


def _common_span(found: Sequence[Extent]) -> Range | None:
    if not found:
        return None
    low, high = -_highest([-e.low for e in found]), _highest([e.high for e in found])
    starless = [e.starless for e in found if e.starless is not None]
    if 4 * len(starless) >= len(found):
        rest = _highest(starless)
        high = rest if 0 < stars.LEAST_CONTRAST * (rest - low) < high - low else high
    return low, high


def _highest(values: Sequence[float]) -> float:
    outliers = math.ceil(len(values) / 20) if len(values) >= 5 else 0
    return sorted(values)[-1 - outliers]


def _usual(low: float, high: float, floating: bool) -> Range:
    """From 0 to a usual white if the values fill an eighth of that, as in their 8-bit copies."""
    overshoot = 1.1 if floating else 1.0  # as filtering leaves
    for white in (1, *WHITE_LEVELS) if floating else WHITE_LEVELS:
        if high <= overshoot * white:
            if low >= -high / 10 and (high - low >= white / 8 or high == low):
                return 0.0, float(white)
            break
    return _rounded(low, high)


def _rounded(low: float, high: float) -> Range:
    digits = -math.floor(math.log10((high - low or abs(high) or 1) / 2))
    unit = 10.0**-digits
    black, white = math.floor(low / unit) * unit, math.floor(high / unit + 1) * unit
    return round(black, digits), round(white, digits)


class Misfit(NamedTuple):
    """How a range fails an image: a remark for its owner, and why nothing is left to label."""

    remark: str = ""
    blank: str = ""


def misfit(values: np.ndarray, pixel_range: PixelRange, no_data: float | None) -> Misfit:
    """Check whether the shared range leaves little or nothing of an image to see.

    Args:
        values: `[H,W,K]`.
        pixel_range: The data set's.
        no_data: A value that marks missing pixels.

    Returns:
        What to tell the user, if anything.
    """
    if values.dtype == np.uint8 or not isinstance(pixel_range, tuple):
        return Misfit()
    step = max(1, min(values.shape[:2]) // _CHECKED)
    black, white = (ends[:, None, None] for ends in by_channel(pixel_range, values.shape[2]))
    scaled = (_planes(values[::step, ::step], no_data) - black) / (white - black)
    if not (planes := [plane for plane in scaled if not np.isnan(plane).all()]):
        return Misfit()
    spans = np.array([_span(plane) for plane in planes])
    named = f"the range {in_words(pixel_range)} (--pixel_range sets it)"
    remark = ""
    if spans.min() < -0.1 or spans.max() > 1.1:
        remark = f"values are clipped to {named}"
    elif 0 < spans.max() <= 1 / 16:
        remark = f"values fill under a sixteenth of {named}, as if of a lower bit depth"
    # One stain may be absent or saturated while the others still show the specimen, and an image
    # of nothing but noise has lost nothing.
    washed_out = [_is_washed_out(plane) for plane in planes]
    shown = [plane for plane, lost in zip(planes, washed_out, strict=True) if not lost]
    is_blank = all(np.nanmax(x.clip(0, 1)) - np.nanmin(x.clip(0, 1)) < _FLAT for x in shown)
    if is_blank and not any(washed_out):
        levels = to_eight_bits(values, pixel_range, no_data)  # lest a small object be missed
        is_flat = np.ptp(levels, (0, 1)).max() <= 255 * _FLAT
        is_blank = is_flat and any(map(stars.has_structure, planes))
    return Misfit(remark, f"it is all but blank in {named}" if is_blank else "")


def _is_washed_out(scaled: np.ndarray) -> bool:
    """Most is clipped, and not just an even background. A window may well blacken most of it."""
    valid = scaled[~np.isnan(scaled)]
    clipped = valid[(valid < 0) | (valid > 1)]
    if (valid > 1).mean() <= 0.5 and clipped.size <= 0.9 * valid.size:
        return False
    low, high = np.quantile(clipped, (0.1, 0.9))
    return bool(high - low > 1 / 4)


def in_words(pixel_range: tuple[float, ...]) -> str:
    """Word a range for messages.

    Args:
        pixel_range: Black and white, for all channels or for each.

    Returns:
        Such as `0 to 4095`, or `0 to 4095, 90 to 400`.
    """
    ends = zip(pixel_range[::2], pixel_range[1::2], strict=True)
    return ", ".join(f"{black:g} to {white:g}" for black, white in ends)
