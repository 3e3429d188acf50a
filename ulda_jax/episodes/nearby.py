"""A sampler that takes an image's nearest neighbours as further examples of its class."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Indices, Sampler, StatefulSampler
from ulda_jax.episodes.samplers import stateful
from ulda_jax.geometry.clustering import nearest_neighbours


def neighbours(sampler: Sampler, pool_size: int, count: int, examples: int = 5) -> StatefulSampler:
    """Take an image's nearest neighbours as further examples of its class.

    A class's first example is `sampler`'s image, and each other is that image or a neighbour.

    Args:
        sampler: Draws the images.
        pool_size: How many images there are.
        count: How many neighbours each has.
        examples: Images a class: shots + queries.

    Returns:
        A `StatefulSampler` whose state is `table[pool_size, 1 + count]`: each image, then its
        neighbours. Until the first refresh, an image has only itself.
    """
    if count >= pool_size:
        raise UldaError(f"Cannot find {count} neighbours among {pool_size} images.")

    def init(key: Array) -> np.ndarray:
        return np.arange(pool_size, dtype=np.int32)[:, None].repeat(count + 1, 1)

    def draw(table: Array, key: Array) -> Indices:
        sampler_key, choice_key = jax.random.split(key)
        drawn = sampler(sampler_key)
        drawn = jnp.broadcast_to(drawn, (len(drawn), examples))
        choices = jax.random.randint(choice_key, drawn.shape, 0, count + 1)
        # An index outside the pool is passed on, to be refused, where a look-up would clamp it.
        kept = (jnp.arange(examples) == 0) | (drawn < 0) | (drawn >= pool_size)
        return jnp.where(kept, drawn, jnp.asarray(table)[drawn, choices])

    def refresh(table: Array, features: np.ndarray, key: Array) -> np.ndarray:
        return nearest_neighbours(np.asarray(features), count)

    return StatefulSampler(init, draw, refresh, stateful(sampler).sources)
