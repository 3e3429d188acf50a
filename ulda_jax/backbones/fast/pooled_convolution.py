"""A 3x3 convolution and 2x2 pooling, with the statistics that batch norm needs of what is between.

The statistics are each channel's mean and mean square before pooling. They are float32, whatever
the inputs are.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import product

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.collectives import varying_alike
from ulda_jax._base.derivatives import computed_by
from ulda_jax.backbones import cpu
from ulda_jax.backbones.fast import pooling

_PLACES = (0, 1, 2)
_exactly = partial(jnp.matmul, precision="highest")


def activate(x: Array, slope: float) -> Array:
    return nn.leaky_relu(x, slope) if slope else nn.relu(x)


def with_statistics(x: Array, kernel: Array) -> tuple[Array, Array, Array]:
    y = _convolve(x, kernel)
    pooled, *sums = (_pool_and_sum_on_cpu if cpu.in_use() else _pool_and_sum)(y)
    mean, mean_square = (total / (y.size // y.shape[3]) for total in sums)
    return pooled, mean, mean_square


def statistics_from_patches(images: Array, kernel: Array) -> tuple[Array, Array]:
    """For few channels, where the patches are smaller than the output and need no gradient."""
    first, second = (_patch_sums_on_cpu if cpu.in_use() else _patch_sums)(images)
    weights = kernel.astype(jnp.float32).reshape(len(first), -1)
    pixels = images.size // images.shape[3]
    # An edge detector's variance is a small difference of these terms, so they must not be rounded.
    mean_square = jnp.sum(weights * _exactly(second, weights), axis=0) / pixels
    return _exactly(first, weights) / pixels, mean_square


def activated(images: Array, kernel: Array, bias: Array, slope: float) -> Array:
    """The whole block, once batch norm is folded into `kernel` and `bias`."""
    if not cpu.in_use():
        return _activated(images, kernel, bias, slope)
    weights = (x.astype(jnp.float32) for x in (kernel, bias))
    return _activated_on_cpu(slope)(*varying_alike(images, *weights))


def _activated(images: Array, kernel: Array, bias: Array, slope: float) -> Array:
    pooled = pooling.max_pool(_convolve(images, kernel.astype(images.dtype)), 2)
    return activate(pooled + bias, slope).astype(images.dtype)


@cache
def _activated_on_cpu(slope: float) -> Callable[..., Array]:
    plain = partial(_activated, slope=slope)

    def backward(inputs: tuple[Array, ...], winners: Array, d_y: Array) -> tuple[Array, ...]:
        images, *weights = inputs
        d_images = jax.vjp(lambda x: plain(x, *weights), images)[1](d_y)  # dropped if unused
        return *d_images, *cpu.first_block.gradients(images, winners, d_y, slope)

    return computed_by(plain, partial(cpu.first_block.forward, slope=slope), backward)


def _convolve(x: Array, kernel: Array) -> Array:
    if cpu.in_use():
        return cpu.convolution.convolve(x, kernel)
    x, kernel = varying_alike(x, kernel)
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), [(1, 1)] * 2, None, None, layout)


def _pool_and_sum(y: Array) -> tuple[Array, Array, Array]:
    wide = y.astype(jnp.float32)
    return pooling.max_pool(y, 2), wide.sum(_PLACES), (wide * wide).sum(_PLACES)


_pool_and_sum_on_cpu = computed_by(
    _pool_and_sum,
    lambda y: (cpu.windows.pool_and_sum(y), None),
    lambda inputs, _, given: (cpu.windows.gradient(*inputs, *given),),
)


def _patch_sums(images: Array) -> tuple[Array, Array]:
    _, height, width, _ = images.shape
    padded = jnp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    taps = [padded[:, i : i + height, j : j + width] for i, j in product(range(3), repeat=2)]
    patches = jnp.concatenate(taps, axis=-1)
    # A product for each image: a single one, with so small a result, would leave most cores idle.
    outer = jnp.einsum(
        "nyxk,nyxl->nkl", patches, patches, precision="highest", preferred_element_type=jnp.float32
    )
    return patches.sum(_PLACES, dtype=jnp.float32), outer.sum(axis=0)


_patch_sums_on_cpu = computed_by(
    _patch_sums,
    lambda images: (cpu.moments.patch_sums(images), None),
    lambda inputs, _, given: jax.vjp(_patch_sums, *inputs)[1](given),
)
