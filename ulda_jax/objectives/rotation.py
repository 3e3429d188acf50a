"""Classifiers that tell, from a query's features, by how many right angles it was turned."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base import collectives
from ulda_jax._base.types import Tree
from ulda_jax.backbones.base import EPSILON, MOMENTUM
from ulda_jax.objectives.common import first_key


class RotationClassifier(NamedTuple):
    """`logits(params, state, features, key, axis_name)` gives the logits and the next state."""

    init: Callable[[Array, int], Tree]  # from a key and the number of features, `params`
    logits: Callable[[Tree, Tree, Array, Array, str | None], tuple[Array, Tree]]
    state: Tree = None  # to begin with


def _init(key: Array, size: int) -> Tree:
    kernel = jax.random.uniform(key, (size, 4), minval=-(size**-0.5), maxval=size**-0.5)
    return {"rotation_kernel": kernel, "rotation_bias": jnp.zeros(4)}


def _linear(params: Tree, features: Array) -> Array:
    return features @ params["rotation_kernel"] + params["rotation_bias"]


LINEAR = RotationClassifier(_init, lambda params, state, x, *_: (_linear(params, x), state))


def _share_of_mask(
    key: Array, chance: float, shape: tuple[int, ...], axis_name: str | None
) -> Array:
    """This device's rows of the mask that the first device would draw for the whole step."""
    key = first_key(key, axis_name)
    whole = jax.random.bernoulli(key, chance, (collectives.size(axis_name), *shape))
    return whole[collectives.position(axis_name)]


def pooled(channels: int, dropout: float = 0.5, frozen_after: int = 0) -> RotationClassifier:
    """The authors' release: the mean over places, batch norm, LeakyReLU, dropout, then linear.

    After `frozen_after` steps, if any, it drops nothing and keeps its running statistics. Its
    weights go on learning.
    """

    def init(key: Array, feature_size: int) -> Tree:
        norm = {"rotation_gain": jnp.ones(channels), "rotation_shift": jnp.zeros(channels)}
        return _init(key, channels) | norm

    def logits(
        params: Tree, state: Tree, features: Array, key: Array, axis_name: str | None
    ) -> tuple[Array, Tree]:
        x = features.reshape(*features.shape[:-1], -1, channels).mean(axis=-2)
        rows = x.reshape(-1, channels)
        mean = collectives.mean(rows.mean(axis=0), axis_name)
        variance = collectives.mean(jnp.square(rows - mean).mean(axis=0), axis_name)
        kept = _share_of_mask(key, 1 - dropout, x.shape, axis_name) / (1 - dropout)
        if frozen_after:
            frozen, batch = state["steps"] >= frozen_after, jnp.stack([mean, variance])
            mean, variance = jnp.where(frozen, state["running"], batch)
            kept = jnp.where(frozen, 1.0, kept)
            running = state["running"] + (1 - MOMENTUM) * ~frozen * (batch - state["running"])
            state = {"steps": state["steps"] + 1, "running": running}
        x = (x - mean) * jax.lax.rsqrt(variance + EPSILON) * params["rotation_gain"]
        return _linear(params, kept * jax.nn.leaky_relu(x + params["rotation_shift"], 0.2)), state

    first = {"steps": np.int32(0), "running": np.array([[0] * channels, [1] * channels], "f")}
    return RotationClassifier(init, logits, first if frozen_after else None)
