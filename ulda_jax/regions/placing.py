"""From a file's coordinates to whole pixels of the upright image."""

import math

from ulda_jax._base.errors import UldaError
from ulda_jax.images.boxes import Box, Frame
from ulda_jax.regions.annotations import Marked

_MOST_FRACTION = 2  # a detector's box may overhang its image, but not by this much


def place(marked: Marked, frame: Frame, fractions: bool, origin: str) -> list[Box | None]:
    """Find the pixels of each of an image's boxes.

    Boxes that were drawn on a resized copy are scaled. Where the size that they state shows that
    they were drawn before the image was turned upright, they are turned with it.

    Args:
        marked: The boxes.
        frame: The image's.
        fractions: Whether the coordinates are shares of the width and height.
        origin: What to call the file of boxes.

    Returns:
        Each box, cut to the image. None for one with no pixel in it.
    """
    size, as_stored = frame.upright, False
    drawn_on = (1.0, 1.0) if fractions else size
    if marked.size and min(marked.size) > 0:
        drawn_on, as_stored = marked.size, not _same_shape(marked.size, size)
        size = (frame.width, frame.height) if as_stored else size
        if not _same_shape(drawn_on, size):
            raise UldaError(
                f"{origin} takes {marked.names[0]} to be {drawn_on[0]:g}×{drawn_on[1]:g}, but it "
                f"is {frame.upright[0]}×{frame.upright[1]}."
            )
    if fractions and any(max(mark.corners) > _MOST_FRACTION for mark in marked.marks):
        raise UldaError(
            f"In {origin}, a box of {marked.names[0]} is not in shares of the image, from 0 to 1."
        )

    def box(corners: tuple[float, ...]) -> Box | None:
        left, top, right, bottom = (
            math.floor(min(max(end / drawn_on[axis], 0), 1) * size[axis] + 0.5)
            for end, axis in zip(corners, (0, 1, 0, 1), strict=True)
        )
        if left >= right or top >= bottom:
            return None
        found = Box(left, top, right - left, bottom - top)
        return frame.as_shown(found) if as_stored else found

    return [box(mark.corners) for mark in marked.marks]


def _same_shape(one: tuple[float, float], other: tuple[float, float]) -> bool:
    """Whether one could be the other resized, with its sides rounded."""
    return abs(one[0] * other[1] - one[1] * other[0]) <= max(*one, *other)
