"""Classifiers that tell, from a query's features, by how many right angles it was turned."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base import collectives
from ulda_jax._base.types import Tree
from ulda_jax.backbones.base import EPSILON
from ulda_jax.objectives.common import first_key


class RotationClassifier(NamedTuple):
    """`init(key, feature_size)` gives parameters for `logits(params, features, key, axis_name)`."""

    init: Callable[[Array, int], Tree]
    logits: Callable[[Tree, Array, Array, str | None], Array]


def _init(key: Array, size: int) -> Tree:
    kernel = jax.random.uniform(key, (size, 4), minval=-(size**-0.5), maxval=size**-0.5)
    return {"rotation_kernel": kernel, "rotation_bias": jnp.zeros(4)}


def _logits(params: Tree, features: Array, key: Array, axis_name: str | None) -> Array:
    return features @ params["rotation_kernel"] + params["rotation_bias"]


LINEAR = RotationClassifier(_init, _logits)


def _share_of_mask(
    key: Array, chance: float, shape: tuple[int, ...], axis_name: str | None
) -> Array:
    """This device's rows of the mask that the first device would draw for the whole step."""
    key = first_key(key, axis_name)
    whole = jax.random.bernoulli(key, chance, (collectives.size(axis_name), *shape))
    return whole[collectives.position(axis_name)]


def pooled(channels: int, dropout: float = 0.5) -> RotationClassifier:
    """The authors' release: the mean over places, batch norm, LeakyReLU, dropout, then linear."""

    def init(key: Array, feature_size: int) -> Tree:
        norm = {"rotation_gain": jnp.ones(channels), "rotation_shift": jnp.zeros(channels)}
        return _init(key, channels) | norm

    def logits(params: Tree, features: Array, key: Array, axis_name: str | None) -> Array:
        x = features.reshape(*features.shape[:-1], -1, channels).mean(axis=-2)
        x -= collectives.mean(x.reshape(-1, channels).mean(axis=0), axis_name)
        variance = collectives.mean(jnp.square(x).reshape(-1, channels).mean(axis=0), axis_name)
        x = x * jax.lax.rsqrt(variance + EPSILON) * params["rotation_gain"]
        x = jax.nn.leaky_relu(x + params["rotation_shift"], 0.2)
        kept = _share_of_mask(key, 1 - dropout, x.shape, axis_name)
        return _logits(params, x * kept / (1 - dropout), key, axis_name)

    return RotationClassifier(init, logits)
