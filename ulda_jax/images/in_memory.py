"""Images that a program hands over as a list or an array, in place of a folder."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ulda_jax._base.errors import UldaError
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.reading import Content, upright_pixels

_WHAT_TO_GIVE = (
    "Give a folder, an archive, a list of paths or of PIL images, or a uint8 array [N,H,W] or "
    "[N,H,W,C]."
)
_MOST_CHANNELS = 4


def named_contents(images: Any) -> tuple[dict[str, Content | str], bool]:
    """Name each of some images that are not given as a folder.

    Args:
        images: Paths, PIL images, arrays or files' bytes in any iterable, one PIL image, or one
            array of several images.

    Returns:
        In their order, each image or why it is left out, by its name; and whether those names are
        positions, as they are unless all the images are paths.
    """
    items = _items(images)
    if not items:
        raise UldaError("The list of images is empty.")
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return {str(number): _content(item, number) for number, item in enumerate(items)}, True
    # A name that is no valid text could not be written into a table.
    names = [os.fsencode(item).decode(errors="backslashreplace") for item in items]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise UldaError(f"The list of images has {name} {count} times. Give each path once.")
    return {name: _file(item) for name, item in zip(names, items, strict=True)}, False


def _items(images: Any) -> list[Any]:
    if isinstance(images, Image.Image | bytes):
        return [images]
    is_table = isinstance(images, Mapping) or hasattr(images, "columns")
    if is_table or not isinstance(images, Iterable):
        raise UldaError(f"The images cannot be a {type(images).__name__}. {_WHAT_TO_GIVE}")
    if not hasattr(images, "__array__"):
        return sorted(images, key=str) if isinstance(images, set | frozenset) else list(images)
    array = np.asarray(images)
    if array.ndim == 1 and array.dtype.kind in "OUT":
        return array.tolist()
    if array.ndim == 3 and array.shape[2] <= _MOST_CHANNELS:
        raise UldaError(
            f"An array of shape {array.shape} looks like one image. Put it in a list: [image]."
        )
    if array.ndim not in (3, 4):
        raise UldaError(f"The images cannot be an array of shape {array.shape}. {_WHAT_TO_GIVE}")
    return list(array)


def _content(item: Any, number: int) -> Content | str:
    if isinstance(item, bytes):
        return item
    if isinstance(item, str | os.PathLike):
        return _file(item)
    if isinstance(item, Image.Image):
        try:
            return upright_pixels(item)
        except (OSError, ValueError, SyntaxError) as error:  # PIL reads a file only now
            return str(error)
    if not hasattr(item, "__array__"):
        raise UldaError(f"Image {number} is of type {type(item).__name__}. {_WHAT_TO_GIVE}")
    pixels = np.asarray(item)
    if pixels.dtype not in (np.uint8, np.uint16, np.bool_):
        raise UldaError(
            f"The images are {pixels.dtype}, whose white could be 1 or 255. Scale them to 0–255, "
            "and give them as uint8."
        )
    if pixels.ndim != 2 and (pixels.ndim != 3 or pixels.shape[2] > _MOST_CHANNELS):
        raise UldaError(
            f"Image {number} has the shape {pixels.shape}. Give each as [H,W] or [H,W,C], with up "
            f"to {_MOST_CHANNELS} channels last."
        )
    return pixels


def _file(path: str | os.PathLike[str]) -> Path | str:
    try:
        file = local_copy(path)
        return file if file.is_file() else "a folder" if file.is_dir() else "no such file"
    except (UldaError, OSError) as error:
        return getattr(error, "strerror", None) or str(error)
