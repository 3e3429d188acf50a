"""The small networks that self-supervised losses put after the backbone, and then discard."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Episode, Tree
from ulda_jax.backbones.base import EPSILON
from ulda_jax.geometry.spread import collapse, effective_rank
from ulda_jax.objectives.common import Embed, embedded_views


class MLP(nn.Module):
    """A projector or a predictor: linear layers, with batch norm and ReLU between them.

    It serves training alone, so it keeps no running statistics and has only `params`. All leading
    axes of its input are one batch.

    Attributes:
        widths: Of each layer's output.
        normalise_output: Whether batch norm also follows the last layer, as in SimSiam's projector.
    """

    widths: tuple[int, ...]
    normalise_output: bool = False

    @nn.compact
    def __call__(self, features: Array) -> Array:
        x = features.reshape(-1, features.shape[-1])
        for number, width in enumerate(self.widths, start=1):
            normalised = number < len(self.widths) or self.normalise_output
            x = nn.Dense(width, use_bias=not normalised)(nn.relu(x) if number > 1 else x)
            if normalised:
                x = jax.nn.standardize(x, axis=0, variance=x.var(axis=0), epsilon=EPSILON)
                x *= self.param(f"scale{number}", nn.initializers.ones, (width,))
                x += self.param(f"bias{number}", nn.initializers.zeros, (width,))
        return x.reshape(*features.shape[:-1], -1)


def new_params(network: MLP, key: Array, inputs: int) -> Tree:
    if min(network.widths, default=0) < 1:
        raise UldaError(f"A projector or predictor needs widths of 1 or more: {network.widths}.")
    return network.init(key, jnp.zeros((1, inputs)))["params"]


def apply(network: MLP, params: Tree, features: Array) -> Array:
    return jnp.asarray(network.apply({"params": params}, features))


def pooled_views(embed: Embed, episodes: Episode, channels: int) -> Array:
    """`features[classes, views, D]`. Given `channels`, a flattened map is averaged over places."""
    features = embedded_views(embed, episodes)
    if not channels:
        return features
    if features.shape[-1] % channels:
        raise UldaError(f"{features.shape[-1]} features are no map of {channels} channels.")
    return features.reshape(*features.shape[:2], -1, channels).mean(axis=2)


def collapse_metrics(features: Array, projections: Array) -> dict[str, Array]:
    """A projector's batch norm can hide the backbone's collapse, so each has a measure."""
    features, projections = (x.reshape(-1, x.shape[-1]) for x in (features, projections))
    return {"collapse": collapse(projections), "rank": effective_rank(features)}
