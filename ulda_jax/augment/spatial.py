"""Operations that move pixels."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from ulda_jax._base.types import Augment, Image
from ulda_jax.augment import lookups
from ulda_jax.augment.levels import on_floats

_CORNER_FILL = 128.0


def _centred_grid(image: Array) -> tuple[Array, Array]:
    height, width = image.shape[:2]
    y, x = jnp.indices((height, width), dtype=jnp.float32)
    return y - (height - 1) / 2, x - (width - 1) / 2


def _nearest(image: Array, y: Array, x: Array) -> Array:
    """Read the pixels nearest to centred coordinates."""
    height, width = image.shape[:2]
    row = jnp.floor(y + height / 2).astype(jnp.int32)
    column = jnp.floor(x + width / 2).astype(jnp.int32)
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    return jnp.where(inside[..., None], lookups.pixels_at(image, row, column), _CORNER_FILL)


def rotate(image: Image, degrees: ArrayLike) -> Image:
    """Turn anticlockwise about the centre by under 60°, as Pillow does."""
    y, x = _centred_grid(image)
    cos, sin = jnp.cos(jnp.deg2rad(degrees)), jnp.sin(jnp.deg2rad(degrees))
    return _nearest(image, sin * x + cos * y, cos * x - sin * y)


def shear_x(image: Image, amount: ArrayLike) -> Image:
    """Shear about the top edge, as Pillow's affine transform (1, amount, 0, 0, 1, 0) does."""
    y, x = _centred_grid(image)
    return _nearest(image, y, x + amount * (y + image.shape[0] / 2))


def translate_x(image: Image, share: ArrayLike) -> Image:
    """Move left by this share of the width, as Pillow's affine transform does."""
    y, x = _centred_grid(image)
    return _nearest(image, y, x + jnp.round(share * image.shape[1]))


def quarter_turns(image: Image, turns: ArrayLike) -> Image:
    """Turn a square image anticlockwise by `turns` right angles, from 0 to 3."""
    turns = jnp.asarray(turns)
    image = jnp.where(turns % 2 == 1, jnp.rot90(image), image)
    return jnp.where(turns >= 2, image[::-1, ::-1], image)


class Turn:
    """The type of `turn()`, by which `episodes.views` knows it."""

    def __call__(self, key: Array, image: Array | np.ndarray) -> Image:
        turns = jax.random.randint(key, (), 0, 4)
        return on_floats(lambda _, image: quarter_turns(image, turns))(key, jnp.asarray(image))


def turn() -> Augment:
    """The paper's R: turn a square image by a random number of right angles.

    Listed in `episodes.views`, it gives four views of an image one angle each, and the episode
    records the angles for the rotation loss. Inside a `chain` it records nothing.

    Returns:
        `(key, image) -> image`.
    """
    return Turn()


def crop(padding: int) -> Augment:
    """Shift an image at random, by padding it with black and cropping it back to size.

    Args:
        padding: The greatest shift, in pixels.

    Returns:
        `(key, image) -> image`.
    """

    def augment(key: Array, image: Image) -> Image:
        top, left = jax.random.randint(key, (2,), 0, 2 * padding + 1)
        return lookups.shifted(image, top, left, padding)

    return on_floats(augment)


def flip() -> Augment:
    """Mirror half of the images, left to right.

    Returns:
        `(key, image) -> image`.
    """

    def augment(key: Array, image: Image) -> Image:
        return jnp.where(jax.random.bernoulli(key), image[:, ::-1], image)

    return on_floats(augment)


def vertical_flip() -> Augment:
    """Turn half of the images upside down, for those with no way up: aerial views, microscopy.

    Returns:
        `(key, image) -> image`.
    """

    def augment(key: Array, image: Image) -> Image:
        return jnp.where(jax.random.bernoulli(key), image[::-1], image)

    return on_floats(augment)


def resized_crop(min_area: float = 0.3, max_area: float = 1.0, size: int = 0) -> Augment:
    """Take a random part of an image and stretch it, so that views share content and not layout.

    Its aspect is from 3:4 to 4:3.

    Args:
        min_area: The least share of the image that is taken.
        max_area: The greatest.
        size: The side of the square that it is stretched to. 0 keeps the image's own shape.

    Returns:
        `(key, image) -> image`.
    """

    def augment(key: Array, image: Image) -> Array:
        draws = jax.random.uniform(key, (4,))
        area = min_area + (max_area - min_area) * draws[0]
        aspect = (4 / 3) ** (2 * draws[1] - 1)
        share = jnp.minimum(jnp.sqrt(area * jnp.stack([aspect, 1 / aspect])), 1.0)
        corner = draws[2:] * (1 - share) * jnp.array(image.shape[:2])
        shape = (size, size, image.shape[2]) if size else image.shape
        scale = jnp.array(shape[:2]) / (share * jnp.array(image.shape[:2]))
        return jax.image.scale_and_translate(image, shape, (0, 1), scale, -corner * scale, "linear")

    return on_floats(augment)


def warp(
    degrees: float = 20.0,
    stretch: float = 0.25,
    shear: float = 0.25,
    shift: float = 0.1,
    elastic: float = 0.05,
) -> Augment:
    """Distort a drawing on black as another hand would: by an affine map and a smooth wobble.

    Args:
        degrees: The greatest turn.
        stretch: The greatest logarithm of the factor on each axis.
        shear: The greatest shear.
        shift: The greatest shift, as a share of the image's side.
        elastic: The wobble's standard deviation, as a share of the side.

    Returns:
        `(key, image) -> image`.
    """

    def augment(key: Array, image: Image) -> Image:
        affine_key, elastic_key = jax.random.split(key)
        draws = jax.random.uniform(affine_key, (6,), minval=-1.0, maxval=1.0)
        height, width = image.shape[:2]
        y, x = _centred_grid(image)
        y, x = y * jnp.exp(stretch * draws[0]), x * jnp.exp(stretch * draws[1])
        x += shear * draws[2] * y
        angle = jnp.deg2rad(degrees) * draws[3]
        y, x = jnp.sin(angle) * x + jnp.cos(angle) * y, jnp.cos(angle) * x - jnp.sin(angle) * y
        knots = elastic * jax.random.normal(elastic_key, (2, 4, 4))
        wobble = jax.image.resize(knots, (2, height, width), "cubic")
        y += (height - 1) / 2 + height * (shift * draws[4] + wobble[0])
        x += (width - 1) / 2 + width * (shift * draws[5] + wobble[1])
        return lookups.interpolated(image, y, x)

    return on_floats(augment)


def stroke() -> Augment:
    """Make white strokes on black up to a pixel thicker or thinner on each side.

    Returns:
        `(key, image) -> image`.
    """

    def augment(key: Array, image: Image) -> Image:
        amount = jax.random.uniform(key, minval=-0.8, maxval=1.0)
        edged = jnp.pad(image, ((1, 1), (1, 1), (0, 0)), mode="edge")
        near = [edged[:-2, 1:-1], edged[2:, 1:-1], edged[1:-1, :-2], edged[1:-1, 2:]]
        thick, thin = reduce(jnp.maximum, near, image), reduce(jnp.minimum, near, image)
        changed = image + jnp.abs(amount) * (jnp.where(amount > 0, thick, thin) - image)
        return changed * image.max() / jnp.maximum(changed.max(), 1e-3)  # thin lines stay bright

    return on_floats(augment)
