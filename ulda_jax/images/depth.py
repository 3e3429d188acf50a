"""Scaling pixels of more than 8 bits to grey levels."""

from collections.abc import Iterator

import numpy as np

from ulda_jax.images.preprocessing import PixelRange

Range = tuple[float, float]

WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)
_VALUES_AT_A_TIME = 2**20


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
    ends = pixel_range if isinstance(pixel_range, tuple) else _own_range(values, no_data)
    black, white = by_channel(ends, values.shape[2])
    gain = (255 / np.where(white > black, white - black, 1)).astype(np.float32)
    black, white = black.astype(np.float32), white.astype(np.float32)
    levels = np.empty(values.shape, np.uint8)
    for rows, strip in _strips(values, no_data, fill=black if shared else 0.0):
        levels[rows] = np.round(((strip.clip(black, white) - black) * gain).clip(0, 255))
    return levels


def by_channel(pixel_range: tuple[float, ...], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Spell a range out for each channel.

    Args:
        pixel_range: Black and white for each channel in turn. The last pair serves any others.
        count: How many channels there are.

    Returns:
        The blacks and the whites.
    """
    pairs = np.array(pixel_range, float).reshape(-1, 2)
    black, white = pairs[np.minimum(np.arange(count), len(pairs) - 1)].T
    return black, white


def _strips(
    values: np.ndarray, no_data: float | None, fill: float | np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """A few rows at a time, since a whole image in floats can take gigabytes."""
    step = max(1, _VALUES_AT_A_TIME // values[0].size)
    for start in range(0, len(values), step):
        strip = as_floats(values[start : start + step], no_data)
        np.copyto(strip, fill, where=~np.isfinite(strip))
        yield slice(start, start + step), strip


def as_floats(values: np.ndarray, no_data: float | None) -> np.ndarray:
    """Copy pixels as float32.

    Args:
        values: Of any type.
        no_data: A value that marks missing pixels.

    Returns:
        The copy, with NaN for those.
    """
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
        whites = [w for w in (1, *WHITE_LEVELS) if w / 16 <= high <= 1.1 * w and low >= -high / 10]
    else:
        whites = [w for w in WHITE_LEVELS if low >= 0 and high <= w]
    return (0.0, whites[0]) if whites else (low, high)
