"""A user's image, in a form that any browser shows."""

import io
from typing import NamedTuple

from PIL import Image

from ulda_jax.images.boxes import Region
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.images.reading import Content, open_image
from ulda_jax.images.views import open_within_image
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.model import Model

_MOST_LOSSLESS_PIXELS = 256 * 256  # a small image is shown enlarged, and JPEG's blocks with it


class Preview(NamedTuple):
    content: bytes
    media_type: str


def shown_as(model: AnyModel) -> Preprocessing | None:
    """How the model's first network reads an image. Stored features have none."""
    return next((part.preprocessing for part in model.parts if isinstance(part, Model)), None)


def preview(content: Content, side: int, how: Preprocessing | None) -> Preview:
    """At most `side` pixels each way, with the range and bands that the model sees."""
    return _encoded(open_image(content, side, how), side)


def preview_within(region: Region, side: int, how: Preprocessing | None) -> Preview:
    """A region, outlined in its image."""
    return _encoded(open_within_image(region, side, how), side)


def _encoded(image: Image.Image, side: int) -> Preview:
    lossless = image.width * image.height <= _MOST_LOSSLESS_PIXELS
    image.thumbnail((side, side))
    encoded = io.BytesIO()
    image.save(encoded, "PNG" if lossless else "JPEG", quality=90)
    return Preview(encoded.getvalue(), "image/png" if lossless else "image/jpeg")
