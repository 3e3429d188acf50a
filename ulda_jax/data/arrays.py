"""A split as plain arrays: the way into the functional API."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ulda_jax._base.files import PathLike
from ulda_jax._base.progress import Progress, silent
from ulda_jax.data.datasets import open_dataset
from ulda_jax.images.preprocessing import AUTO, PixelRange, Preprocessing


class LabelledImages(NamedTuple):
    """One split of a data set: `images` as uint8 `[N,H,W,C]`, and `labels` as int32 `[N]`.

    Classes are numbered from 0 in the order of their names. An image with no class has -1.
    """

    images: np.ndarray
    labels: np.ndarray


def load(
    name_or_path: PathLike,
    split: str = "train",
    image_size: int = 84,
    *,
    channels: int = 3,
    invert: bool = False,
    pixel_range: PixelRange = AUTO,
    bands: Sequence[int] = (),
    pad: bool = False,
    data_dir: PathLike = "",
    progress: Progress = silent,
) -> LabelledImages:
    """Load one split of a data set as arrays.

    They are decoded once and cached. `images` maps that file, so it may be larger than memory.

    >>> from ulda_jax import data
    >>> images, labels = data.load("glyphs", "val", 28, channels=1)
    >>> images.shape[1:], images.dtype, labels.shape == images.shape[:1]
    ((28, 28, 1), dtype('uint8'), True)

    Args:
        name_or_path: `glyphs`, `omniglot`, `mini_imagenet`, `tiered_imagenet`, `tfds:NAME`, or a
            folder or archive. A folder without splits is all `train`, labelled by its subfolders.
        split: `train`, `val` or `test`.
        image_size: The side of the square that each image is resized to.
        channels: 1 for grey, 3 for colour.
        invert: Whether to negate the images, so that dark ink on white is white on black.
        pixel_range: `(black, white)` for images of more than 8 bits. `"auto"` finds one range for
            all the splits, and `"each"` scales every image by itself.
        bands: The band, channel or page to show as grey, or up to three as red, green and blue,
            counted from 1.
        pad: Whether to pad images to a square, in place of stretching them.
        data_dir: Where names are looked up. Default: `$ULDA_DATA_DIR`.
        progress: Called with what is being done, how much is finished, and the total.

    Returns:
        The images and their classes.
    """
    preprocessing = Preprocessing(image_size, channels, invert, pixel_range, tuple(bands), pad)
    loaded = open_dataset(os.fspath(name_or_path), os.fspath(data_dir)).load(
        split, preprocessing, progress
    )
    nameless = int(loaded.classes[0] == "")  # it sorts first
    return LabelledImages(np.asarray(loaded.pixels.mapped()), loaded.labels - nameless)
