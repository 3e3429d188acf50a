"""A 3x3 convolution and 2x2 pooling, with the statistics that batch norm needs of what is between.

Each function returns the pooled output, and each channel's mean and mean square before pooling.
Those two are float32, whatever the inputs are.
"""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.collectives import varying_alike
from ulda_jax.backbones import cpu, pooling
from ulda_jax.backbones.cpu import convolution, first_block

_PLACES = (0, 1, 2)
_exactly = partial(jnp.matmul, precision="highest")


def plain(x: Array, kernel: Array) -> tuple[Array, Array, Array]:
    y = _convolve(x, kernel)
    wide = y.astype(jnp.float32)
    return pooling.max_pool(y, 2), wide.mean(_PLACES), (wide * wide).mean(_PLACES)


def from_patches(images: Array, kernel: Array) -> tuple[Array, Array, Array]:
    """For few channels, where the patches are smaller than the output and need no gradient."""
    first, second = (first_block.patch_sums if cpu.in_use() else _patch_sums)(images)
    weights = kernel.astype(jnp.float32).reshape(len(first), -1)
    pixels = images.size // images.shape[3]
    # An edge detector's variance is a small difference of these terms, so they must not be rounded.
    mean_square = jnp.sum(weights * _exactly(second, weights), axis=0) / pixels
    if cpu.in_use():
        pooled = first_block.pooled_convolution(images, kernel)
    else:
        pooled = pooling.max_pool(_convolve(images, kernel), 2)
    return pooled, _exactly(first, weights) / pixels, mean_square


def _convolve(x: Array, kernel: Array) -> Array:
    if cpu.in_use():
        return convolution.convolve(x, kernel)
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        *varying_alike(x, kernel), (1, 1), "SAME", dimension_numbers=layout
    )


def _patch_sums(images: Array) -> tuple[Array, Array]:
    _, height, width, _ = images.shape
    padded = jnp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    taps = [padded[:, i : i + height, j : j + width] for i, j in product(range(3), repeat=2)]
    patches = jnp.concatenate(taps, axis=-1)
    # A product for each image: a single one, with so small a result, would leave most cores idle.
    outer = jnp.einsum("nyxk,nyxl->nkl", patches, patches, preferred_element_type=jnp.float32)
    return patches.sum(_PLACES, dtype=jnp.float32), outer.sum(axis=0)
