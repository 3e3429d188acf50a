"""Finding copies among labelled images, since a copy of a shot is no test.

It goes by pixels and not by features, so that every model is scored on the same images.
"""

import numpy as np

from ulda_jax._base.disk_array import DiskArray

_SIDE = 16
# Of an image's contrast. In five sets of field images, saving as JPEG at quality 75 moved a
# thumbnail by at most 0.09, and 99 in 100 lay over 0.18 from every other of their class.
_TOLERANCE = 0.12
_ROUNDING = 1e-6
_LUMA = {1: [1.0], 3: [0.299, 0.587, 0.114]}  # which JPEG keeps better than colour
_BLOCK = 256


def distinct_rows(pixels: np.ndarray | DiskArray, labels: np.ndarray) -> np.ndarray:
    """The rows that repeat no earlier image of their class, even resized or saved again."""
    starts = range(0, len(pixels), _BLOCK)
    thumbnails = np.concatenate([_thumbnails(pixels[i : i + _BLOCK]) for i in starts])
    repeated = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        repeated[labels == label] = _repeats_an_earlier(thumbnails[labels == label])
    return np.flatnonzero(~repeated)


def _thumbnails(pixels: np.ndarray) -> np.ndarray:
    """A row of grey levels for each image."""
    size, channels = pixels.shape[2:]
    bins = np.arange(size) * min(_SIDE, size) // size
    means = np.eye(bins[-1] + 1, dtype=np.float32)[bins] / np.float32(np.bincount(bins))
    grey = pixels @ np.array(_LUMA[channels], np.float32)
    return (means.T @ grey @ means).reshape(len(pixels), -1)


def _repeats_an_earlier(thumbnails: np.ndarray) -> np.ndarray:
    rows = thumbnails.astype(np.float64) / np.sqrt(thumbnails.shape[1])
    squares, limits = (rows**2).sum(axis=1), _TOLERANCE**2 * thumbnails.var(axis=1) + _ROUNDING
    repeats = np.zeros(len(rows), bool)
    for start in range(0, len(rows), _BLOCK):
        block, so_far = slice(start, start + _BLOCK), slice(start + _BLOCK)
        errors = squares[block, None] + squares[so_far] - 2 * rows[block] @ rows[so_far].T
        repeats[block] = np.tril(errors <= limits[block, None], start - 1).any(axis=1)
    return repeats
