"""A transformer's end as a backbone of its own, whose "images" are tokens."""

import flax.linen as nn
from jax import Array

from ulda_jax.backbones import cpu
from ulda_jax.backbones.vit import VisionTransformer


class End(VisionTransformer):
    """Takes `[N, tokens, 1, width]`, from the network's `start`."""

    @nn.compact
    def __call__(self, tokens: Array, train: bool = False, shown: Array | None = None) -> Array:
        return self._end(tokens[:, :, 0].astype(self.dtype))

    @nn.nowrap
    def _dense(self, name: str, width: int, x: Array) -> Array:
        if not cpu.amx_in_use():
            return super()._dense(name, width, x)
        weights: dict[str, Array] = self.get_variable("params", name)
        return cpu.amx.trainable_dense(x, weights["kernel"], weights["bias"])
