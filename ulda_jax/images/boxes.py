"""Parts of images, and their names."""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Whole = Path | bytes | np.ndarray
"""An image: a file, its bytes, or pixels [H,W] or [H,W,C]."""
Size = tuple[int, int]
"""A width and a height."""

_FRAGMENT = re.compile(r"(.+)#xywh=(?:pixel:)?(\d{1,9}),(\d{1,9}),(\d{1,9}),(\d{1,9})", re.S)


class Box(NamedTuple):
    """A rectangle of pixels, counted from 0 at the top left."""

    x: int
    y: int
    width: int
    height: int

    @property
    def corners(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom, as Pillow takes them. The last two lie just outside."""
        return self.x, self.y, self.x + self.width, self.y + self.height


class Frame(NamedTuple):
    """An image's size as it is stored, and the EXIF orientation that turns it upright."""

    width: int
    height: int
    orientation: int = 1

    @property
    def upright(self) -> Size:
        """The width and height as the image is shown."""
        return (self.height, self.width) if self._is_turned else (self.width, self.height)

    @property
    def _is_turned(self) -> bool:
        return self.orientation in (5, 6, 7, 8)

    def as_stored(self, box: Box) -> Box:
        """Find a box among the stored pixels.

        Args:
            box: In the upright image.

        Returns:
            The same pixels, before the image is turned.
        """
        return self._transposed(self._mirrored(box))

    def as_shown(self, box: Box) -> Box:
        """Undo `as_stored`.

        Args:
            box: Among the stored pixels.

        Returns:
            The same pixels, in the upright image.
        """
        return self._mirrored(self._transposed(box))

    def _transposed(self, box: Box) -> Box:
        return Box(box.y, box.x, box.height, box.width) if self._is_turned else box

    def _mirrored(self, box: Box) -> Box:
        (width, height), (x, y, right, bottom) = self.upright, box.corners
        return box._replace(
            x=width - right if self.orientation in (2, 3, 6, 7) else x,
            y=height - bottom if self.orientation in (3, 4, 7, 8) else y,
        )


@dataclass(frozen=True, slots=True)
class Region:
    """A part of an image, which decodes wherever an image does.

    Attributes:
        whole: The image's file, bytes or pixels.
        image: The image's name in tables.
        box: In pixels of the upright image.
        given: The class that the file of boxes gave it, if any. It is no label.
        score: A detector's confidence in the box, if any.
    """

    whole: Whole = field(repr=False)
    image: str
    box: Box
    given: str = ""
    score: float | None = None

    @property
    def name(self) -> str:
        """Its name in tables, a W3C media fragment such as `tray1.jpg#xywh=120,40,64,64`."""
        return f"{self.image}#xywh={','.join(map(str, self.box))}"


def split_name(name: str) -> tuple[str, Box | None]:
    """Take a region's name apart.

    Args:
        name: A region's name, or an image's.

    Returns:
        The image's name, and the box if there is one.
    """
    found = _FRAGMENT.fullmatch(name)
    return (found[1], Box(*map(int, found.groups()[1:]))) if found else (name, None)


def whole_of(content: Whole | Region) -> Whole:
    """Go from a region to its image.

    Args:
        content: A region, or an image.

    Returns:
        The image.
    """
    return content.whole if isinstance(content, Region) else content


def image_key(content: Whole | Region) -> Hashable:
    """Tell which regions can share one decoding.

    Args:
        content: A region, or an image.

    Returns:
        What is equal for an image and its regions, as long as they are in memory.
    """
    return whole if isinstance(whole := whole_of(content), Path) else id(whole)


class Answer(NamedTuple):
    """The class that a region is found to have."""

    label: str
    confidence: float = 1.0


Files = dict[str, str | list[dict[str, Any]]]
"""By its path within a folder, each file's text, or for a table its rows."""


class Layout(NamedTuple):
    """How a folder's images were cut into regions."""

    kind: str  # COCO, MegaDetector, VOC, YOLO, table, masks or tiles
    sizes: dict[str, Size]  # of each upright image that was searched, also if nothing was found
    rewrite: Callable[[Mapping[str, Answer]], Files]  # from answers by the regions' names
