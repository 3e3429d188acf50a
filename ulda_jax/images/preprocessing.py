"""The settings by which a file becomes a model's input."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ulda_jax._base.errors import UldaError

AUTO = "auto"
"""The range of deep pixels is yet to be found, from the first data set that has any."""
EACH = "each"
"""Each deep image is scaled by its own values."""
UNSTATED = ""
"""A record from before ranges were stored. It reads as `EACH` until a new classifier is fitted."""

PixelRange = str | tuple[float, ...]

_ALWAYS_STORED = ("size", "channels", "invert", "first_slice")

FLAG_HELP = {
    "pixel_range": "BLACK,WHITE for images of more than 8 bits, such as 0,4095, or such a pair "
    "for each channel. auto finds them for the whole data set, and each scales every image by "
    "itself.",
    "bands": "The band, channel or page to show as grey, or up to three as red, green and blue, "
    "counted from 1: 4,3,2.",
    "pad": "Pad images to a square, in place of stretching them.",
}


@dataclass(frozen=True, repr=False)
class Preprocessing:
    """How an image becomes a model's input. A model stores it, and reads later images by it.

    Args:
        size: The side of the square that each image is resized to.
        channels: 1 for grey, 3 for colour.
        invert: Whether to negate the images.
        pixel_range: `(black, white)` for images of more than 8 bits, those two for each channel
            in turn, `auto` or `each`.
        bands: The band to show as grey, or up to three as red, green and blue, counted from 1.
            Both this and the range may also be given as their flags spell them.
        pad: Whether to pad images to a square, in place of stretching them.
        first_slice: Whether a stack along z shows its first slice, in place of its projection.
    """

    size: int
    channels: int = 3
    invert: bool = False
    pixel_range: PixelRange = UNSTATED
    bands: tuple[int, ...] = ()
    pad: bool = False
    first_slice: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "pixel_range", _parse_range(self.pixel_range))
        object.__setattr__(self, "bands", _parse_bands(self.bands))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The height, width and channels of a model's input."""
        return (self.size, self.size, self.channels)

    def overridden(
        self, *, pixel_range: PixelRange = "", bands: Sequence[int] = (), pad: bool = False
    ) -> "Preprocessing":
        """Apply the settings that a user gave over those that were stored.

        Args:
            pixel_range: A range, `auto` or `each`, if given. Stacks are then projected.
            bands: If given. A range that was found for other bands is then found again.
            pad: Whether padding was asked for.

        Returns:
            The new settings.
        """
        new = dataclasses.replace(
            self,
            bands=_parse_bands(bands) or self.bands,
            pad=pad or self.pad,
            first_slice=self.first_slice and not pixel_range,
        )
        found_for_others = new.bands != self.bands and isinstance(self.pixel_range, tuple)
        return dataclasses.replace(
            new, pixel_range=pixel_range or (AUTO if found_for_others else self.pixel_range)
        )

    def for_new_work(self) -> "Preprocessing":
        """Project stacks from now on, unless the stored range was found on their first slices.

        Returns:
            The settings for features that no stored classifier or unfinished run depends on.
        """
        keeps = self.first_slice and isinstance(self.pixel_range, tuple)
        return dataclasses.replace(self, first_slice=keeps)

    def __repr__(self) -> str:
        """Stored digests hash this text, so it leaves out what they were made without."""
        fields = self.to_record()
        fields.pop("first_slice")
        if self.pixel_range == AUTO:
            fields.pop("pixel_range")
        return f"Preprocessing({', '.join(f'{name}={x!r}' for name, x in fields.items())})"

    def to_record(self) -> dict[str, Any]:
        """Describe the settings for storing as JSON; `from_record` restores them.

        Returns:
            The size, channels, inversion and rule for stacks, and whichever other fields are set.
        """
        fields = dataclasses.asdict(self).items()
        return {name: x for name, x in fields if x or name in _ALWAYS_STORED}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Preprocessing":
        """Restore stored settings.

        Args:
            record: From `to_record`. One with no rule for stacks was made on their first slices.

        Returns:
            The settings.
        """
        return cls(**{"first_slice": True, **record})


def _parse_range(given: Any) -> PixelRange:
    if isinstance(given, str) and given in (AUTO, EACH, UNSTATED):
        return given
    try:
        ends = tuple(map(float, given.split(",") if isinstance(given, str) else given))
    except (TypeError, ValueError):
        ends = ()
    spans = (white - black for black, white in zip(ends[::2], ends[1::2], strict=True))
    if len(ends) not in (2, 4, 6, 8) or not all(0 < span < math.inf for span in spans):
        raise UldaError(
            f"pixel_range must be BLACK,WHITE such as 0,4095, such a pair for each channel, or "
            f"{AUTO} or {EACH}, not {given}."
        )
    return ends


def _parse_bands(given: Any) -> tuple[int, ...]:
    items = given.replace(",", " ").split() if isinstance(given, str) else list(map(str, given))
    if len(items) > 3 or not all(item.isdecimal() and int(item) > 0 for item in items):
        raise UldaError(f"bands takes up to 3 numbers, counted from 1, not {','.join(items)}.")
    return tuple(map(int, items))
