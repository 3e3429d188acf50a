"""A 3x3 convolution of the image itself and 2x2 pooling, without ever storing what lies between.

That would be the step's largest array by far.
"""

import jax.numpy as jnp
from jax import Array

from ulda_jax._base.collectives import varying_alike
from ulda_jax._base.derivatives import with_gradient
from ulda_jax.backbones import pooling
from ulda_jax.backbones.cpu import direct, patches
from ulda_jax.backbones.cpu.blocks import in_blocks

_PIXELS_PER_BLOCK = 4000


def patch_sums(images: Array) -> tuple[Array, Array]:
    """The sum of all 3x3 patches, and that of their outer products."""

    def moments(images: Array) -> tuple[None, tuple[Array, Array]]:
        taps = patches.by_tap(images, 3, 1)
        return None, (taps.sum(axis=1), taps @ taps.T)

    return in_blocks(moments, _images_per_block(images), images)[1]


def pooled_convolution(images: Array, kernel: Array) -> Array:
    return _pooled(*varying_alike(images, kernel))


def _images_per_block(images: Array) -> float:
    return _PIXELS_PER_BLOCK / (images.shape[1] * images.shape[2])


def _forward(images: Array, kernel: Array) -> tuple[Array, tuple[Array, ...]]:
    def block(images: Array) -> tuple[tuple[Array, Array], None]:
        return pooling.best_and_winner(direct.convolve(images, kernel, 1)), None

    best, winner = in_blocks(block, _images_per_block(images), images)[0]
    return best, (images, kernel, winner)


def _backward(saved: tuple[Array, ...], d_best: Array) -> tuple[Array, Array]:
    images, kernel, winner = saved
    odd = ((0, 0), (0, images.shape[1] % 2), (0, images.shape[2] % 2), (0, 0))

    def block(images: Array, d_best: Array, winner: Array) -> tuple[Array, Array]:
        d_y = jnp.pad(pooling.to_winners(d_best, winner), odd)
        d_images = direct.input_gradient(kernel, d_y, 1, images.shape)  # dropped if unused
        return d_images, patches.by_tap(images, 3, 1) @ d_y.reshape(-1, d_y.shape[3])

    d_images, d_kernel = in_blocks(block, _images_per_block(images), images, d_best, winner)
    return d_images, d_kernel.reshape(kernel.shape)


_pooled = with_gradient(_forward, _backward)
