"""Convolutions of any size and stride, with gradients in forms that XLA runs fast."""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.fusion import unfused
from ulda_jax.backbones.cpu import patches
from ulda_jax.backbones.cpu.blocks import in_blocks

FEW_CHANNELS = 8
_SMALL_MAP = 7
_PATCH_VALUES_PER_BLOCK = 2**20


def _stock(x: Array, kernel: Array, stride: int, padding: tuple[tuple[int, int], ...]) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, layout)


def convolve(x: Array, kernel: Array, stride: int) -> Array:
    """Padded by half the kernel's size."""
    size = len(kernel)
    if size == 1 or max(x.shape[1:3]) <= _SMALL_MAP:  # there a product is faster
        return patches.by_pixel(x, size, stride) @ kernel.reshape(-1, kernel.shape[3])
    return _stock(x, kernel, stride, ((size // 2,) * 2,) * 2)


@partial(jax.jit, static_argnames="stride")
def gradients(x: Array, kernel: Array, d_y: Array, stride: int) -> tuple[Array, Array]:
    """Of `x` and of the kernel."""
    size = len(kernel)

    def block(x: Array, d_y: Array) -> tuple[None, Array]:
        if x.shape[3] < FEW_CHANNELS:
            return None, patches.by_tap(x, size, stride) @ d_y.reshape(-1, d_y.shape[3])
        return None, jnp.einsum("nyxk,nyxo->ko", patches.by_pixel(x, size, stride), d_y)

    values = d_y.shape[1] * d_y.shape[2] * size**2 * x.shape[3]
    d_kernel = in_blocks(block, _PATCH_VALUES_PER_BLOCK / values, x, d_y)[1]
    return input_gradient(kernel, d_y, stride, x.shape), d_kernel.reshape(kernel.shape)


def input_gradient(kernel: Array, d_y: Array, stride: int, shape: tuple[int, ...]) -> Array:
    """One product gives what each tap passes back. Pixels at one phase of the stride share taps."""
    (count, height, width, channels), size = shape, len(kernel)
    taps = d_y.reshape(-1, d_y.shape[3]) @ kernel.reshape(-1, kernel.shape[3]).T
    taps = taps.reshape(*d_y.shape[:3], size, size, channels)

    def shifts(offset: int) -> list[tuple[int, tuple[int, int, int]]]:
        moves = (divmod(tap - size // 2 - offset, stride) for tap in range(size))
        return [(tap, (by, -by, 0)) for tap, (by, missed) in enumerate(moves) if not missed]

    def phase(row: int, column: int, taps: Array) -> Array:
        zero, same = np.zeros((), taps.dtype), (0, 0, 0)
        parts = (
            jax.lax.pad(taps[:, :, :, i, j], zero, (same, down, across, same))
            for (i, down), (j, across) in product(shifts(row), shifts(column))
        )
        return sum(parts, jnp.zeros_like(taps[:, :, :, 0, 0]))

    rows = [
        jnp.stack([unfused(partial(phase, row, column), taps) for column in range(stride)], axis=3)
        for row in range(stride)
    ]
    woven = jnp.stack(rows, axis=2).reshape(count, stride * d_y.shape[1], -1, channels)
    return woven[:, :height, :width]
