"""Finding the image that a file of boxes means, though it was written from another folder."""

import operator
import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax.images.folders import canonical

Parts = tuple[str, ...]

# Boxes lie in a folder beside their images', so these names say nothing of which image is meant.
_CONTAINERS = {"", ".", "..", "images", "jpegimages", "labels", "annotations", "masks"}


def match(
    wanted: Sequence[Sequence[str]], images: Sequence[str], root: str, origin: str
) -> list[str | None]:
    """Match names to images, by as much of their paths as both have.

    Args:
        wanted: For each image in a file of boxes, what it may be called, the likeliest first. A
            name may lack its extension.
        images: The names of the images.
        root: The folder that they are in.
        origin: What to call the file.

    Returns:
        For each of `wanted`, its image or None.
    """
    above = _parts(os.fspath(Path(root).absolute() / "x"))[:-1]
    by_ending: dict[Parts, list[str]] = defaultdict(list)
    by_path: dict[Parts, list[str]] = defaultdict(list)
    for image in images:
        *folders, name = _parts(image)
        for last in {name, name.rpartition(".")[0] or name}:
            by_path[*folders, last].append(image)
            full = (*above, *folders, last)
            for start in range(len(full)):
                by_ending[full[start:]].append(image)
    exact = set(images)

    def find(names: Sequence[str]) -> tuple[str | None, Parts]:
        """The image, and the folders that the name has before the image's own path."""
        for name in names:
            if name in exact:
                return name, ()
            parts = _parts(name)
            tails = (by_path.get(parts[start:]) for start in range(1, len(parts)))
            found = by_path.get(parts) or by_ending.get(parts) or next(filter(None, tails), [])
            if len(found) > 1:
                raise UldaError(f"In {origin}, {name} could be {found[0]} or {found[1]}.")
            if found:
                return found[0], parts[: -len(_parts(found[0]))]
        return None, ()

    found = list(map(find, wanted))
    # A file for several cameras, given one camera's folder: the others' names are the same.
    if above and any(before[-1:] == above[-1:] for _, before in found):
        agreement = [_shared_ending(before, above) for _, before in found]
        best = max(agreement)
        pairs = zip(found, agreement, strict=True)
        return [
            image if agrees == best or not before else None for (image, before), agrees in pairs
        ]
    return [image for image, _ in found]


def _parts(name: str) -> Parts:
    *folders, last = canonical(name).casefold().replace("\\", "/").split("/")
    return *(folder for folder in folders if folder not in _CONTAINERS), last


def _shared_ending(one: Parts, other: Parts) -> int:
    return sum(takewhile(bool, map(operator.eq, one[::-1], other[::-1])))
