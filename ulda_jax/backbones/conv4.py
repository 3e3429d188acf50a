"""Four blocks of convolution, batch norm, ReLU and max pooling."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base import collectives
from ulda_jax._base.errors import UldaError
from ulda_jax._base.fusion import materialised
from ulda_jax.backbones import cpu, pooled_convolution
from ulda_jax.backbones.base import EPSILON, MOMENTUM, Backbone, max_pool
from ulda_jax.backbones.pooled_convolution import activate

WIDTH = 64
VARIANTS = ("stock", "pool_first", "patch_moments")


class Conv4(Backbone):
    """The paper's network. It gives 64 features at 28 pixels and 1,600 at 84.

    Attributes:
        negative_slope: Above 0 the activation is a leaky ReLU.
        variant: How to compute it, which changes only the speed and the rounding. `stock` is
            Flax's layers in the usual order. `pool_first` pools before it normalises.
            `patch_moments` also takes the first block's statistics from the image's patches.
            `auto` is `patch_moments` on a CPU, and `stock` elsewhere.
    """

    negative_slope: float = 0.0
    # Out of the repr, by which a network is recognised.
    variant: str = dataclasses.field(default="auto", repr=False)

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        if min(images.shape[1:3]) < 16:
            raise UldaError(f"Conv4 needs an image_size of 16 or more, not {images.shape[1]}.")
        if self.variant not in ("auto", *VARIANTS):
            raise UldaError(f"Conv4's variant is auto, {', '.join(VARIANTS)}; not {self.variant}.")
        default = "patch_moments" if cpu.in_use() else "stock"
        variant = default if self.variant == "auto" else self.variant
        if variant == "stock" or self.is_initializing():
            x = images
            for block in range(4):
                x = self.norm(f"bn{block}", train)(self.conv(f"conv{block}", WIDTH, 3)(x))
                x = max_pool(activate(x, self.negative_slope))
        else:
            channels = self.variables["params"]["conv0"]["kernel"].shape[2]
            if images.shape[3:] != (channels,):
                raise UldaError(f"This Conv4 takes images[N,H,W,{channels}], not {images.shape}.")
            # A CPU's kernels are float32.
            x = images.astype(jnp.float32 if cpu.in_use() else self.dtype)
            for block in range(4):
                from_patches = block == 0 and variant == "patch_moments"
                x = (self._from_patches if from_patches else self._pool_first)(x, block, train)
        return x.reshape(x.shape[0], -1).astype(jnp.float32)

    @nn.nowrap
    def _pool_first(self, x: Array, block: int, train: bool) -> Array:
        """Pooling first leaves a quarter of the values to normalise and activate.

        That is exact where batch norm is increasing, so its sign is folded into the kernel.
        """
        sign = jnp.where(self.get_variable("params", f"bn{block}")["scale"] < 0, -1.0, 1.0)
        kernel = (self.get_variable("params", f"conv{block}")["kernel"] * sign).astype(x.dtype)
        pooled, mean, mean_square = pooled_convolution.with_statistics(x, kernel)
        gain, bias = self._norm(block, (mean * sign, mean_square) if train else None)
        gain *= sign
        if cpu.in_use():  # or XLA computes them again for each pixel, as scalar code
            gain, bias = materialised(gain), materialised(bias)
        return activate((pooled * gain + bias).astype(x.dtype), self.negative_slope)

    @nn.nowrap
    def _from_patches(self, images: Array, block: int, train: bool) -> Array:
        """With the statistics known beforehand, all of batch norm is folded into the kernel."""
        kernel: Array = self.get_variable("params", f"conv{block}")["kernel"]
        moments = pooled_convolution.statistics_from_patches(images, kernel) if train else None
        gain, bias = self._norm(block, moments)
        return pooled_convolution.activated(images, kernel * gain, bias, self.negative_slope)

    @nn.nowrap
    def _norm(self, block: int, moments: tuple[Array, Array] | None) -> tuple[Array, Array]:
        """Batch norm as a gain and a bias, from a batch's moments or else the running ones."""
        norm: dict[str, Array] = self.get_variable("params", f"bn{block}")
        statistics: dict[str, Array] = self.get_variable("batch_stats", f"bn{block}")
        if moments:
            mean, mean_square = collectives.mean(moments, self.axis_name)
            batch = {"mean": mean, "var": jnp.maximum(mean_square - mean**2, 0.0)}
            updated = {k: MOMENTUM * statistics[k] + (1 - MOMENTUM) * batch[k] for k in batch}
            self.put_variable("batch_stats", f"bn{block}", updated)
            statistics = batch
        gain = norm["scale"] * jax.lax.rsqrt(statistics["var"] + EPSILON)
        return gain, norm["bias"] - statistics["mean"] * gain
