"""Batch norm's running statistics, measured afresh."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ulda_jax._base.types import Tree
from ulda_jax.augment.pipeline import as_views
from ulda_jax.backbones.base import batch_size, infer_training, on_axis


def with_statistics_of(backbone: nn.Module, variables: Tree, images: Array) -> Tree:
    """The variables with batch norm's running statistics replaced by those of `images` alone."""
    if "batch_stats" not in variables:
        return variables

    def update(running: Tree) -> Tree:
        start = {**variables, "batch_stats": running}
        return infer_training(backbone, start, images, jax.random.key(0))[1]["batch_stats"]

    def batch_part(running: ArrayLike, from_zero: Array, momentum: Array) -> Array:
        moves = momentum < 1
        return jnp.where(moves, from_zero / jnp.where(moves, 1 - momentum, 1), running)

    # An update is `momentum * running + (1 - momentum) * batch`, so its slope is the momentum.
    running = variables["batch_stats"]
    zeros, ones = (jax.tree.map(fill, running) for fill in (jnp.zeros_like, jnp.ones_like))
    statistics = jax.tree.map(batch_part, running, *jax.jvp(update, (zeros,), (ones,)))
    return {**variables, "batch_stats": statistics}


def with_mean_statistics(backbone: nn.Module, variables: Tree, pixels: Array) -> Tree:
    """The same for more images than fit one batch, in grey levels: the mean over equal batches.

    Image `i` goes to batch `i % batches`, so that each batch spans images that are sorted by class.
    The few that do not fill a round are left out.
    """
    if "batch_stats" not in variables:
        return variables
    backbone = on_axis(backbone, None)
    batches = max(len(pixels) // max(batch_size(pixels.shape[1]), 8), 1)
    views = as_views(pixels)
    dealt = views[: len(pixels) // batches * batches].reshape(-1, batches, *pixels.shape[1:])

    def of_batch(batch: Array) -> Tree:
        return with_statistics_of(backbone, variables, batch)["batch_stats"]

    each = jax.lax.map(of_batch, dealt.swapaxes(0, 1))
    return {**variables, "batch_stats": jax.tree.map(lambda x: x.mean(axis=0), each)}
