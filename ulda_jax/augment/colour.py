"""Operations on grey levels. The fixed ones mean what Pillow's of the same name do."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array

from ulda_jax._base.types import Augment, Image
from ulda_jax.augment import lookups
from ulda_jax.augment.levels import on_floats


def invert(image: Image) -> Image:
    return 255.0 - image


def solarize(image: Image, threshold: ArrayLike) -> Image:
    return jnp.where(image < threshold, image, 255.0 - image)


def posterize(image: Image, bits: ArrayLike) -> Image:
    dropped = 8 - jnp.asarray(bits, jnp.int32)
    return (jnp.round(image).astype(jnp.int32) >> dropped << dropped).astype(image.dtype)


def autocontrast(image: Image) -> Image:
    low, high = image.min(axis=(0, 1)), image.max(axis=(0, 1))
    stretched = (image - low) * 255.0 / jnp.maximum(high - low, 1e-6)
    return jnp.where(high > low, stretched, image)


def equalize(image: Image) -> Image:
    def one_channel(levels: Array) -> Array:
        histogram = lookups.histogram(levels)
        step = jnp.sum(levels < levels.max()) // 255
        darker = jnp.cumsum(histogram) - histogram
        table = jnp.minimum((darker + step // 2) // jnp.maximum(step, 1), 255)
        return jnp.where(step > 0, lookups.look_up(table, levels), levels)

    levels = jnp.round(image).astype(jnp.int32)
    return jax.vmap(one_channel, in_axes=-1, out_axes=-1)(levels).astype(image.dtype)


def _luma(image: Array) -> Array:
    if image.shape[-1] == 1:
        return image
    return 0.299 * image[..., :1] + 0.587 * image[..., 1:2] + 0.114 * image[..., 2:]


def _blend(plain: ArrayLike, image: Array, factor: ArrayLike) -> Array:
    return jnp.clip(plain + factor * (image - plain), 0.0, 255.0)


def brightness(image: Image, factor: ArrayLike) -> Image:
    return _blend(0.0, image, factor)


def contrast(image: Image, factor: ArrayLike) -> Image:
    return _blend(jnp.round(_luma(image).mean()), image, factor)


def color(image: Image, factor: ArrayLike) -> Image:
    return _blend(_luma(image), image, factor)


def turn_hue(image: Image, turns: ArrayLike) -> Image:
    """Turn colours about the axis of greys. A third of a turn takes red to green."""
    level = image.mean(axis=-1, keepdims=True)
    across = (jnp.roll(image, 1, axis=-1) - jnp.roll(image, -1, axis=-1)) / 3**0.5
    angle = 2 * jnp.pi * turns
    return jnp.clip(level + jnp.cos(angle) * (image - level) + jnp.sin(angle) * across, 0.0, 255.0)


def sharpness(image: Image, factor: ArrayLike) -> Image:
    rows = image[:-2] + image[1:-1] + image[2:]
    box = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
    rim = ((1, 1), (1, 1), (0, 0))
    smooth = jnp.pad((box + 4.0 * image[1:-1, 1:-1]) / 13.0, rim)
    return _blend(jnp.where(jnp.pad(jnp.ones(box.shape, bool), rim), smooth, image), image, factor)


def jitter(strength: float = 0.4) -> Augment:
    """Vary brightness, contrast and saturation, so that the network ignores the lighting.

    Args:
        strength: Each is scaled by a factor within 1 ± this.

    Returns:
        `(key, image) -> image`.
    """

    def augment(key: Array, image: Image) -> Image:
        factors = jax.random.uniform(key, (3,), minval=1 - strength, maxval=1 + strength)
        return color(contrast(brightness(image, factors[0]), factors[1]), factors[2])

    return on_floats(augment)


def hue(turns: float = 0.1) -> Augment:
    """Shift colours around the colour wheel, so that the network relies less on them.

    Args:
        turns: The most that they move either way, as a share of the wheel.

    Returns:
        `(key, image) -> image`.
    """

    def augment(key: Array, image: Image) -> Image:
        return turn_hue(image, jax.random.uniform(key, minval=-turns, maxval=turns))

    return on_floats(augment)


def grey(probability: float = 0.2) -> Augment:
    """Drain the colour from some images, so that views cannot be matched by colour alone.

    Args:
        probability: The share of the images.

    Returns:
        `(key, image) -> image`.
    """

    def augment(key: Array, image: Image) -> Image:
        return jnp.where(jax.random.bernoulli(key, probability), _luma(image), image)

    return on_floats(augment)


def drop_pixels(probability: float = 0.5) -> Augment:
    """Set pixels to black at random, as UMTRA does on Omniglot.

    Args:
        probability: Each pixel's chance.

    Returns:
        `(key, image) -> image`.
    """

    def augment(key: Array, image: Image) -> Image:
        return jnp.where(jax.random.bernoulli(key, probability, (*image.shape[:2], 1)), 0.0, image)

    return on_floats(augment)
