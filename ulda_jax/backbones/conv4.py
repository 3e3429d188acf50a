"""Four blocks of convolution, batch norm, ReLU and max pooling."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax.backbones.base import KERNEL_INIT, Backbone
from ulda_jax.backbones.fast.conv4_variants import replaced_by_variant

WIDTH = 64


class Conv4(Backbone):
    """The paper's network. It gives 64 features at 28 pixels and 1,600 at 84.

    Attributes:
        negative_slope: Above 0 the activation is a leaky ReLU.
        variant: How to compute it, which changes only the speed and the rounding. `stock` is
            Flax's layers in the usual order. `pool_first` pools before it normalises.
            `patch_moments` also takes the first block's statistics from the image's patches.
            `auto` is `patch_moments` with the CPU's kernels, and `stock` elsewhere.
    """

    negative_slope: float = 0.0
    # Out of the repr, by which a network is recognised.
    variant: str = dataclasses.field(default="auto", repr=False)

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        if min(images.shape[1:3]) < 16:
            raise UldaError(f"Conv4 needs an image_size of 16 or more, not {images.shape[1]}.")
        x = images
        for number in range(4):
            x = self._block(x, number, train)
        return x.reshape(x.shape[0], -1).astype(jnp.float32)

    @nn.nowrap
    @replaced_by_variant  # remove this line if you change the block
    def _block(self, x: Array, number: int, train: bool) -> Array:
        x = nn.Conv(
            WIDTH,
            (3, 3),
            padding=1,
            use_bias=False,
            kernel_init=KERNEL_INIT,
            dtype=self.dtype,
            name=f"conv{number}",
        )(x)
        x = self.norm(f"bn{number}", train)(x)
        x = nn.leaky_relu(x, self.negative_slope) if self.negative_slope else nn.relu(x)
        return nn.max_pool(x, window_shape=(2, 2), strides=(2, 2))
