"""The pixels under each tap of a kernel, in an image padded by half the kernel's size."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.fusion import unfused


def by_pixel(x: Array, size: int, stride: int) -> Array:
    """`[images, rows, columns, taps × channels]`, which suits many channels."""
    count, height, width, channels = x.shape

    def cut(x: Array) -> Array:
        steps = (1, stride, stride, 1)
        taps = [
            jax.lax.slice(x, (0, i, j, 0), (count, i + height, j + width, channels), steps)
            for i, j in product(range(size), repeat=2)
        ]
        return jnp.concatenate(taps, axis=-1)

    if size == 1:
        return x if stride == 1 else unfused(cut, x)
    rim = (size // 2,) * 2
    return unfused(cut, unfused(lambda x: jnp.pad(x, ((0, 0), rim, rim, (0, 0))), x))


def by_tap(x: Array, size: int, stride: int) -> Array:
    """`[taps × channels, pixels]`, which suits few channels: whole rows of pixels are copied."""
    count, height, width, channels = x.shape
    rim, rows, columns = size // 2, -(-height // stride), -(-width // stride)
    down, across = (n + (size - 1) // stride for n in (rows, columns))
    edges = (rim, stride * down - height - rim, 0), (rim, stride * across - width - rim, 0)
    x = unfused(lambda x: jax.lax.pad(x, np.zeros((), x.dtype), [(0,) * 3, *edges, (0,) * 3]), x)
    x = x.reshape(count, down, stride, across, stride, channels)
    planes = unfused(lambda x: x.transpose(2, 4, 5, 0, 1, 3), x)
    i, j, channel, image, row = np.indices((size, size, channels, count, rows))
    firsts = (i % stride, j % stride, channel, image, row + i // stride, j // stride)
    starts = np.ravel_multi_index(firsts, planes.shape).reshape(-1, 1).astype(np.int32)
    numbers = jax.lax.GatherDimensionNumbers((1,), (), (0,))

    def cut(flat: Array) -> Array:
        return jax.lax.gather(flat, starts, numbers, (columns,), mode="promise_in_bounds")

    return unfused(cut, planes.ravel()).reshape(size**2 * channels, -1)
