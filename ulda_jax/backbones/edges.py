"""A backbone that sees an image's edges in place of its colours, as DeepCluster's does."""

import functools
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from ulda_jax._base.types import Images


def gradients(images: Images) -> Float[Array, "images height width 2"]:
    """Sobel's derivatives of the channels' mean: across, then down."""
    grey = images.mean(axis=-1)
    # Repeating the border keeps the frame from showing as an edge.
    grey = jnp.concatenate([grey[:, :1], grey, grey[:, -1:]], axis=1)
    grey = jnp.concatenate([grey[:, :, :1], grey, grey[:, :, -1:]], axis=2)
    across, down = grey[:, :, 2:] - grey[:, :, :-2], grey[:, 2:] - grey[:, :-2]
    across = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    down = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    return jnp.stack([across, down], axis=-1)


@functools.cache
def sobel(backbone: Any) -> Any:
    """Make a backbone see edges in place of colours, so that it cannot match images by colour.

    >>> from ulda_jax import backbones
    >>> isinstance(backbones.sobel(backbones.Conv4)(negative_slope=0.2), backbones.Conv4)
    True

    Args:
        backbone: A `Backbone` class.

    Returns:
        Its subclass that first takes Sobel's two derivatives of the images.
    """

    class Sobel(backbone):
        def __call__(self, images: Array, train: bool = False) -> Array:
            return super().__call__(gradients(images), train)

    return Sobel
