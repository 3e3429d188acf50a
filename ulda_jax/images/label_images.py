"""The objects in a label image, in which each has a number of its own and 0 is the background."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from ulda_jax._base.errors import UldaError
from ulda_jax.images import pillow_formats
from ulda_jax.images.boxes import Box
from ulda_jax.images.pictures import check_size
from ulda_jax.images.reading import TIFF_MAGICS, explained

MAX_OBJECTS = 500_000
_MOST_COLOURS = 20_000


def read_labels(path: Path) -> tuple[np.ndarray, bool]:
    """Read a label image's own numbers, with no scale and no palette.

    Args:
        path: A `UldaError` says why it cannot be read.

    Returns:
        `[...,H,W]`, and whether those are colours, which several objects may share.
    """
    with explained(), path.open("rb") as file:
        is_tiff = file.read(4) in TIFF_MAGICS
        file.seek(0)
        if is_tiff:
            import tifffile  # slow to import

            series = tifffile.TiffFile(file, _multifile=False).series[0]
            check_size(series.keyframe.imagewidth, series.keyframe.imagelength, series.nbytes)
            values = series.asarray()
            # tifffile takes any three or four slices for colours, and keeps them as planes.
            is_colour = series.axes.endswith("S")
        else:
            image = Image.open(file, formats=pillow_formats.formats())
            if image.format in ("JPEG", "MPO"):
                raise UldaError("JPEG does not keep labels exact; save it as PNG or TIFF")
            check_size(*image.size, 4 * image.width * image.height)
            values = np.asarray(image.getchannel(0) if image.mode in ("LA", "PA") else image)
            is_colour = values.ndim == 3
    if not is_colour:
        return values, False
    if (values[..., :3] == values[..., :1]).all():
        return values[..., 0], False
    if values.dtype != np.uint8 or values.shape[-1] < 3:
        raise UldaError("it has several channels; save each object's number in one")
    return values[..., :3] @ np.array([2**16, 2**8, 1], np.int32), True


def objects_in(labels: np.ndarray, is_colour: bool = False) -> list[tuple[int, Box]]:
    """Find the box of each object. In a binary or a coloured mask, each patch is an object.

    Args:
        labels: `[...,H,W]`. An object in a volume has the box of all its slices.
        is_colour: Whether the values are colours.

    Returns:
        Each object's number and box. Patches are numbered from 1.
    """
    from scipy import ndimage  # slow to import

    if labels.ndim < 2 or labels.dtype.kind not in "buif":
        raise UldaError("it is no image of numbers")
    inside = labels > 0
    numbers, ranks = np.unique(labels[inside], return_inverse=True)
    if len(numbers) > (_MOST_COLOURS if is_colour else MAX_OBJECTS):
        raise UldaError(f"with {len(numbers):,} different values it is no label image")
    ranked = np.zeros(labels.shape, np.int32)
    ranked[inside] = ranks + 1
    places = ndimage.find_objects(ranked)
    if len(numbers) > 1 and not is_colour:
        are_whole = (numbers % 1 == 0).all()  # or else they were scaled to 0–1
        names = map(int, numbers) if are_whole else range(1, len(numbers) + 1)
        return [(name, _box(place)) for name, place in zip(names, places, strict=True)]

    def patches() -> Iterator[Box]:
        for rank, place in enumerate(places, 1):
            parts, count = ndimage.label(ranked[place] == rank, np.ones((3,) * ranked.ndim))
            yield from (
                _box(part, place[-1].start, place[-2].start)
                for part in ndimage.find_objects(parts, min(count, MAX_OBJECTS + 1))
            )

    found = list(enumerate(islice(patches(), MAX_OBJECTS + 1), 1))
    if len(found) > MAX_OBJECTS:
        raise UldaError(f"it has more than the limit of {MAX_OBJECTS:,} objects")
    is_numbered = len(found) == 1 and labels.dtype.kind in "iu" and not is_colour
    return [(int(numbers[0]), found[0][1])] if is_numbered else found


def _box(place: tuple[slice, ...], left: int = 0, top: int = 0) -> Box:
    rows, columns = place[-2:]
    size = columns.stop - columns.start, rows.stop - rows.start
    return Box(left + columns.start, top + rows.start, *size)
