"""ACAI's networks: pairs of convolutions with leaky ReLUs, and no normalisation."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from ulda_jax.backbones.base import Backbone

SCALES = 3
_SLOPE = 0.2
_KERNEL_INIT = nn.initializers.variance_scaling(1 / (1 + _SLOPE**2), "fan_in", "normal")


def side_after(side: int, scales: int = SCALES) -> int:
    """After halving `scales` times, rounding up."""
    return -(-side // 2**scales)


def _halved(x: Array) -> Array:
    """The mean of each 2×2 square. An odd side first has its last line repeated."""
    x = jnp.concatenate([x, x[:, -1:]], axis=1) if x.shape[1] % 2 else x
    x = jnp.concatenate([x, x[:, :, -1:]], axis=2) if x.shape[2] % 2 else x
    return nn.avg_pool(x, window_shape=(2, 2), strides=(2, 2))


class _Plain(Backbone):
    width: int = 16

    @nn.nowrap
    def linear(self, name: str, x: Array, width: int, size: int = 3) -> Array:
        conv = nn.Conv(width, (size, size), kernel_init=_KERNEL_INIT, dtype=self.dtype, name=name)
        return conv(x)

    @nn.nowrap
    def activated(self, name: str, x: Array, width: int) -> Array:
        return nn.leaky_relu(self.linear(name, x, width), _SLOPE)


class PlainEncoder(_Plain):
    """ACAI's encoder, which has no normalisation and halves the image three times.

    It gives 256 features at 28 or 32 pixels, and 1,936 at 84.

    Attributes:
        width: The channels at full size. They double with each halving.
        latent: The channels of the last map, which is the features.
    """

    latent: int = 16

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        x = self.linear("pixels", images, self.width, size=1)
        for scale in range(SCALES):
            for layer in "ab":
                x = self.activated(f"conv{scale}{layer}", x, self.width << scale)
            x = _halved(x)
        x = self.linear("latent", self.activated("last", x, self.width << SCALES), self.latent)
        return x.reshape(x.shape[0], -1).astype(jnp.float32)


class PlainDecoder(_Plain):
    """`PlainEncoder` in reverse, from any features to images of `shape`."""

    shape: tuple[int, int, int] = (28, 28, 1)

    @nn.compact
    def __call__(self, features: Array) -> Array:
        height, width, channels = self.shape
        places = side_after(height) * side_after(width)
        if features.shape[1] % places:  # another backbone's, which make no map of this size
            features = nn.Dense(places * self.width, kernel_init=_KERNEL_INIT, name="map")(features)
        x = features.reshape(len(features), side_after(height), side_after(width), -1)
        for scale in reversed(range(SCALES)):
            for layer in "ab":
                x = self.activated(f"conv{scale}{layer}", x, self.width << scale)
            x = x.repeat(2, axis=1).repeat(2, axis=2)
            x = x[:, : side_after(height, scale), : side_after(width, scale)]
        return self.linear("pixels", self.activated("last", x, self.width), channels)
