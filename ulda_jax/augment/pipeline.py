"""Composing augmentations, and scaling their result."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.fusion import materialised
from ulda_jax._base.types import Augment, Image, Mix
from ulda_jax.augment.colour import jitter
from ulda_jax.augment.levels import on_floats
from ulda_jax.augment.spatial import crop

_BRIGHTEST_VIEW = 4.0  # each mix can double the range of ±1


def chain(*augments: Augment) -> Augment:
    """Join augmentations into one, which applies them in order, each with a key of its own.

    Args:
        *augments: Operators on one image. A `Mix` is refused.

    Returns:
        `(key, image) -> image`.
    """
    if any(isinstance(step, Mix) for step in augments):
        raise UldaError("A Mix acts on a whole set of images. List it in views, not in a chain.")

    def augment(key: Array, image: Image) -> Array:
        for position, step in enumerate(augments):
            image = materialised(step(jax.random.fold_in(key, position), image))
        return image

    return on_floats(augment)


def traditional(padding: int = 8) -> Augment:
    """The paper's traditional augmentation (TA): `crop`, then `jitter`.

    Args:
        padding: In pixels. The paper's is 8, for images of 84.

    Returns:
        `(key, image) -> image`.
    """
    return chain(crop(padding), jitter())


def randomly(augment: Augment, probability: float = 0.5) -> Augment:
    """Apply an augmentation to only some of the images.

    Args:
        augment: One that keeps the image's shape.
        probability: The chance that an image gets it.

    Returns:
        `(key, image) -> image`.
    """
    if isinstance(augment, Mix):
        raise UldaError("A Mix acts on a whole set of images, so it cannot be applied at random.")
    if not 0 <= probability <= 1:
        raise UldaError(f"A probability is from 0 to 1, not {probability}.")

    def sometimes(key: Array, image: Image) -> Image:
        choice_key, key = jax.random.split(key)
        changed = augment(key, image)
        if changed.shape != image.shape:
            raise UldaError("An operator that resizes images cannot be applied at random.")
        return jnp.where(jax.random.bernoulli(choice_key, probability), changed, image)

    return on_floats(sometimes)


def to_unit_range(pixels: Array) -> Array:
    """Scale grey levels to -1..1, which is what every backbone takes."""
    return pixels.astype(jnp.float32) / 127.5 - 1.0


def as_views(images: Array | np.ndarray) -> Array:
    """What a backbone takes, from grey levels or from views that are scaled already.

    Augmentations give grey levels as floats too, so floats are told apart by their range.
    """
    images = jnp.asarray(images)
    if not jnp.issubdtype(images.dtype, jnp.floating):
        return to_unit_range(images)
    are_levels = images.max(initial=0) > _BRIGHTEST_VIEW
    return jnp.where(are_levels, to_unit_range(images), images.astype(jnp.float32))
