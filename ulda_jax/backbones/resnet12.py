"""The ResNet12 of MetaOptNet (Lee et al., 2019), with DropBlock."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax.backbones.base import Backbone
from ulda_jax.backbones.fast.layers import max_pool

WIDTH = 640


def drop_block(key: Array, x: Array, rate: float, size: int) -> Array:
    """Zero about `rate` of each feature map in `size`×`size` squares, and scale up the rest."""
    batch, height, width, channels = x.shape
    size = min(size, height, width)
    corners = (height - size + 1, width - size + 1)
    chance = rate * height * width / (size**2 * corners[0] * corners[1])
    seeds = jax.random.bernoulli(key, chance, (batch, *corners, channels)).astype(jnp.float32)
    kept = 1 - nn.max_pool(seeds, (size, size), padding=((size - 1, size - 1),) * 2)
    return x * (kept / jnp.maximum(kept.mean(), 1e-6)).astype(x.dtype)


class ResNet12(Backbone):
    """The usual larger backbone of few-shot learning: four residual blocks of three layers.

    Attributes:
        drop_rate: The share of each map that DropBlock zeroes in training.
        pooled: Whether the last map is averaged over its places, which gives 640 features at any
            size. Otherwise there are 640 at 28 pixels and 16,000 at 84, as in MetaOptNet.
    """

    drop_rate: float = 0.1
    pooled: bool = False

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        if min(images.shape[1:3]) < 16:
            raise UldaError(f"ResNet12 needs an image_size of 16 or more, not {images.shape[1]}.")
        x = images
        # Squares of one pixel, in the first two blocks, are ordinary dropout.
        for block, (width, square) in enumerate([(64, 1), (160, 1), (320, 5), (WIDTH, 5)]):
            y = x
            for layer in range(3):
                y = nn.leaky_relu(y, 0.1) if layer else y
                y = self.conv(f"block{block}_conv{layer}", width, 3)(y)
                y = self.norm(f"block{block}_bn{layer}", train)(y)
            x = self.conv(f"block{block}_shortcut", width, 1)(x)
            x = self.norm(f"block{block}_shortcut_bn", train)(x)
            x = nn.leaky_relu(max_pool(x + y), 0.1)
            if train:
                x = drop_block(self.make_rng("dropout"), x, self.drop_rate, square)
        x = x.astype(jnp.float32)
        return x.mean(axis=(1, 2)) if self.pooled else x.reshape(x.shape[0], -1)
