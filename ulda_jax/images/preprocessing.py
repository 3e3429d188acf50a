"""The settings by which a file becomes a model's input."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ulda_jax._base.errors import UldaError

AUTO = "auto"
"""The range of deep pixels is yet to be found, from the first data set that has any."""
EACH = "each"
"""Each deep image is scaled by its own values."""
UNSTATED = ""
"""A record from before ranges were stored. It reads as `EACH` until a new classifier is fitted."""

PixelRange = str | tuple[float, float]

FLAG_HELP = {
    "pixel_range": "BLACK,WHITE for images of more than 8 bits, such as 0,4095. auto finds one "
    "range for the whole data set, and each scales every image by itself.",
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
        pixel_range: `(black, white)` for images of more than 8 bits, `auto` or `each`.
        bands: The band to show as grey, or up to three as red, green and blue, counted from 1.
            Both this and the range may also be given as their flags spell them.
        pad: Whether to pad images to a square, in place of stretching them.
    """

    size: int
    channels: int = 3
    invert: bool = False
    pixel_range: PixelRange = UNSTATED
    bands: tuple[int, ...] = ()
    pad: bool = False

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
            pixel_range: A range, `auto` or `each`, if given.
            bands: If given. A range that was found for other bands is then found again.
            pad: Whether padding was asked for.

        Returns:
            The new settings.
        """
        new = dataclasses.replace(
            self, bands=_parse_bands(bands) or self.bands, pad=pad or self.pad
        )
        found_for_others = new.bands != self.bands and isinstance(self.pixel_range, tuple)
        return dataclasses.replace(
            new, pixel_range=pixel_range or (AUTO if found_for_others else self.pixel_range)
        )

    def __repr__(self) -> str:
        """Leaves out what says nothing of the pixels, since stored digests hash this text."""
        fields = self.to_record()
        if self.pixel_range == AUTO:
            fields.pop("pixel_range")
        return f"Preprocessing({', '.join(f'{name}={x!r}' for name, x in fields.items())})"

    def to_record(self) -> dict[str, Any]:
        """Describe the settings for storing as JSON; `Preprocessing(**record)` restores them.

        Returns:
            The size, channels and inversion, and whichever other fields are set.
        """
        fields = dataclasses.asdict(self).items()
        return {name: x for name, x in fields if x or name in ("size", "channels", "invert")}


def _parse_range(given: Any) -> PixelRange:
    if isinstance(given, str) and given in (AUTO, EACH, UNSTATED):
        return given
    try:
        black, white = map(float, given.split(",") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        black = white = math.nan
    if not (black < white and math.isfinite(white - black)):
        raise UldaError(
            f"pixel_range must be BLACK,WHITE such as 0,4095, or {AUTO} or {EACH}, not {given}."
        )
    return black, white


def _parse_bands(given: Any) -> tuple[int, ...]:
    items = given.replace(",", " ").split() if isinstance(given, str) else list(map(str, given))
    if len(items) > 3 or not all(item.isdecimal() and int(item) > 0 for item in items):
        raise UldaError(f"bands takes up to 3 numbers, counted from 1, not {','.join(items)}.")
    return tuple(map(int, items))
