"""Decoding many images on all cores, a bounded window at a time."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import Region, image_key
from ulda_jax.images.pictures import MAX_DECODED_BYTES
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.images.reading import Content, Decoded, Reader, preprocess

_WINDOW_BYTES = 2**25
_WINDOW_IMAGES = 2048
_BATCHES = 128  # so many images make whole batches for a model
_MOST_PER_TASK = 64
# Threads start at once, and Pillow lets a few of them run together. Processes scale further.
_WORTH_PROCESSES = 2000
_CORES_FOR_THREADS = 2


class Entry(NamedTuple):
    """An image: its name in tables, its class or folder, and its file, bytes or pixels.

    For a part of an image, `content` is a `Region`, and `label` is still its image's folder.
    """

    name: str
    label: str
    content: Content

    @property
    def region(self) -> Region | None:
        """The content, if this is a part of an image."""
        return self.content if isinstance(self.content, Region) else None


class Window(NamedTuple):
    """The entries that decoded, with their pixels and notes, and why each other did not."""

    entries: list[Entry]
    pixels: np.ndarray
    skipped: dict[str, str]
    notes: list[str]


def _attempt(reader: Reader, content: Content, most_bytes: float) -> Decoded | str | None:
    """The image, or why it cannot be read, or None if it is larger than `most_bytes`."""
    try:
        with reader.opened(content) as picture:
            fits = picture.nbytes <= most_bytes
            return preprocess(picture, reader.preprocessing) if fits else None
    except UldaError as error:
        return str(error)


def _attempt_each(
    contents: list[Content], preprocessing: Preprocessing, most_bytes: float
) -> list[Decoded | str | None]:
    with Reader(preprocessing) as reader:
        return [_attempt(reader, content, most_bytes) for content in contents]


def _tasks(contents: list[Content], size: int) -> Iterator[list[Content]]:
    """Lists of about that size, which keep the regions of an image together."""
    task: list[Content] = []
    for _, together in groupby(contents, image_key):
        task += together
        if len(task) >= size:
            yield task
            task = []
    if task:
        yield task


def _regions_at_start(contents: list[Content]) -> int:
    """How many regions of one image the list starts with."""
    if not contents or not isinstance(contents[0], Region):
        return 0
    return len(list(next(groupby(contents, image_key))[1]))


def by_image(entries: Sequence[Entry]) -> list[int]:
    """Find the order in which to decode entries, so that no image is decoded twice.

    Args:
        entries: In any order.

    Returns:
        Their positions: the regions of each image together, from top to bottom.
    """
    first: dict[Hashable, int] = {}
    places = [
        (first.setdefault(image_key(r), at), r.box.y, r.box.x) if (r := e.region) else (at, 0, 0)
        for at, e in enumerate(entries)
    ]
    return sorted(range(len(entries)), key=places.__getitem__)


def decode_all(
    entries: Iterable[Entry], count: int, preprocessing: Preprocessing, *, skip_blank: bool = False
) -> Iterator[Window]:
    """Decode many images. The next window is decoded while the caller works on this one.

    Args:
        entries: The images. Regions of one image that follow each other share its decoding.
        count: How many they are, which decides between threads and processes.
        preprocessing: How they become pixels.
        skip_blank: Whether to leave out the images of which the range leaves nothing to see.

    Returns:
        Windows of the images, in their order.
    """
    import joblib  # slow to import, and not needed when all is cached

    remaining, cores = iter(entries), joblib.cpu_count()
    size = int(np.clip(_WINDOW_BYTES // np.prod(preprocessing.shape), 1, _WINDOW_IMAGES))
    size = size // _BATCHES * _BATCHES or size
    many = count >= _WORTH_PROCESSES and cores > _CORES_FOR_THREADS
    parallel = joblib.Parallel(cores, "loky" if many else "threading", max_nbytes=None)

    def next_window(size: int) -> Window | None:
        if not (window := list(islice(remaining, size))):
            return None
        contents = [entry.content for entry in window]
        step = int(np.clip(len(window) // (4 * cores), 1, _MOST_PER_TASK))
        # The regions at either end may share their image with another window.
        start = _regions_at_start(contents)
        end = len(contents) - _regions_at_start(contents[start:][::-1])
        tasks = parallel(
            joblib.delayed(_attempt_each)(task, preprocessing, MAX_DECODED_BYTES / cores)
            for task in _tasks(contents[start:end], step)
        )
        results: list[Decoded | str | None] = [None] * len(window)
        results[start:end] = (result for task in tasks for result in task)
        # They have waited, as have images too large for a worker's share of the memory.
        attempts = zip(window, results, strict=True)
        pairs = [(e, result or _attempt(reader, e.content, np.inf)) for e, result in attempts]
        if skip_blank:
            pairs = [(e, (isinstance(x, Decoded) and x.blank) or x) for e, x in pairs]
        good = [(entry, result) for entry, result in pairs if isinstance(result, Decoded)]
        return Window(
            [entry for entry, _ in good],
            np.array([result.pixels for _, result in good], np.uint8).reshape(
                -1, *preprocessing.shape
            ),
            {entry.name: result for entry, result in pairs if isinstance(result, str)},
            [result.notes for _, result in good],
        )

    with parallel, Reader(preprocessing) as reader, ThreadPoolExecutor(1) as ahead:
        # A small first window lets the second be decoded while a model compiles.
        coming = ahead.submit(next_window, min(size, _BATCHES))
        while (window := coming.result()) is not None:
            coming = ahead.submit(next_window, size)
            yield window
