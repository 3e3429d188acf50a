"""A 3x3 convolution by Winograd's method: a tile of n×n outputs costs (n + 2)² products, not 9n².

The transforms go along one axis at a time, each a loop of its own over rows of channels. The rest
is one batched matrix product.
"""

from functools import cache, partial
from math import isqrt
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.fusion import unfused
from ulda_jax.backbones.cpu.blocks import in_blocks

# Rounding errors about double with each step in size. These keep them under 1e-4 of the largest
# value in float32, where the kernel's gradient is the first to pass that, and 3% in bfloat16.
LARGEST_TILE, LARGEST_WITHOUT_GRADIENTS, LARGEST_IN_BFLOAT16 = 6, 7, 4
WIDE = 512  # channels, from which the weights outweigh a few images' tiles
_TILES_PER_CHANNEL = 3


class _Transforms(NamedTuple):
    input: np.ndarray  # [tile + 2, tile + 2]
    kernel: np.ndarray  # [(tile + 2)², 9]
    output: np.ndarray  # [tile, tile + 2]


@cache
def _transforms(tile: int) -> _Transforms:
    # Points at equal angles round better than the usual 0, ±1, ±2 and infinity.
    angles = np.linspace(0, np.pi, tile + 2, endpoint=False)[:, None]

    def values(terms: int) -> np.ndarray:
        return np.cos(angles) ** np.arange(terms)[::-1] * np.sin(angles) ** np.arange(terms)

    matrices = np.linalg.inv(values(tile + 2)).T, np.kron(values(3), values(3)), values(tile).T
    return _Transforms(*(matrix.astype(np.float32) for matrix in matrices))


def best_tile(height: int, width: int, largest: int) -> int:
    """The size that needs the fewest products. It ignores the batch, so rounding does too."""

    def cost(tile: int) -> int:  # reading the kernel costs about as much as two more tiles
        return (tile + 2) ** 2 * (_count_tiles(height, width, tile) + 2)

    return min(range(2, largest + 1), key=cost)


def transform_kernel(kernel: Any, tile: int) -> Any:
    """From `[3,3,C,O]` to the `[(tile + 2)²,C,O]` that `convolve` takes, in JAX or in NumPy."""
    return (_transforms(tile).kernel @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])


# Under jit so that layers of one shape are traced once.
@partial(jax.jit, static_argnames=("bfloat16", "swapped"))
def convolve(x: Array, transformed: Array, bfloat16: bool = False, swapped: bool = False) -> Array:
    """Padded to keep its size. A `swapped` kernel has O before C, which suits a wide layer."""
    tile, weights = isqrt(len(transformed)) - 2, _rounded(transformed, bfloat16)
    into, _, out = _transforms(tile)

    def block(x: Array) -> tuple[Array, None]:
        tiles = _to_tiles(x, into, tile)
        return _from_tiles(_product(tiles, weights, swapped), out, x.shape), None

    return in_blocks(block, _images_per_block(x, tile), x)[0]


@partial(jax.jit, static_argnames="bfloat16")
def gradients(
    x: Array, transformed: Array, d_y: Array, bfloat16: bool = False
) -> tuple[Array, Array]:
    """Of `x` and of the 3x3 kernel. Both are convolutions of `d_y`, so they share its tiles."""
    tile, weights = isqrt(len(transformed)) - 2, _rounded(transformed, bfloat16)
    into, of_kernel, out = _transforms(tile)
    into, out = into[:, ::-1], out[::-1]  # mirrored tiles save transforming a mirrored kernel

    def block(x: Array, d_y: Array) -> tuple[Array, Array]:
        tiles = _to_tiles(d_y, into, tile)
        d_x = _from_tiles(_product(tiles, weights, swapped=True), out, x.shape)
        return d_x, jnp.einsum("tpc,tpo->tco", _to_tiles(x, out.T, tile), tiles)

    d_x, products = in_blocks(block, _images_per_block(x, tile), x, d_y)
    d_kernel = of_kernel.T.copy() @ products.reshape(len(products), -1)
    return d_x, d_kernel.reshape(3, 3, *products.shape[1:])


def _rounded(weights: Array, bfloat16: bool) -> Array:
    return weights.astype(jnp.bfloat16) if bfloat16 else weights


def _product(tiles: Array, weights: Array, swapped: bool) -> Array:
    multiply = partial(jnp.einsum, preferred_element_type=tiles.dtype)
    (_, count, channels), rounded = tiles.shape, tiles.astype(weights.dtype)
    if swapped and channels >= max(WIDE, 6 * count):
        # XLA copies a product's second operand into a layout of its own, so make that the smaller.
        return unfused(lambda y: y.mT, multiply("toc,tpc->top", weights, rounded))
    return multiply("tpc,toc->tpo" if swapped else "tpc,tco->tpo", rounded, weights)


def _count_tiles(height: int, width: int, tile: int) -> int:
    return -(-height // tile) * -(-width // tile)


def _images_per_block(x: Array, tile: int) -> float:
    """A wide layer needs more tiles to be worth reading its weights for."""
    return _TILES_PER_CHANNEL * x.shape[3] / _count_tiles(x.shape[1], x.shape[2], tile)


def _to_tiles(x: Array, matrix: np.ndarray, tile: int) -> Array:
    """`[(tile + 2)², tiles, C]`, from windows as wide as `matrix`: a tile, or one with a rim."""
    _, height, width, channels = x.shape
    side = matrix.shape[1]
    rim = (side - tile) // 2

    def along(x: Array, axis: int, at: int) -> Array:
        span = x.shape[axis] - side + 1
        terms = [jax.lax.slice_in_dim(x, k, k + span, tile, axis) for k in range(side)]
        return _mix(matrix, terms, at)

    edges = ((0, 0), (rim, rim + -height % tile), (rim, rim + -width % tile), (0, 0))
    if np.any(edges):
        x = unfused(lambda x: jnp.pad(x, edges), x)
    x = unfused(lambda x: along(x, axis=1, at=0), x)  # [points,N,down,W,C]
    x = unfused(lambda x: along(x, axis=3, at=1), x)  # [points,points,N,down,across,C]
    return x.reshape(len(matrix) ** 2, -1, channels)


def _from_tiles(y: Array, matrix: np.ndarray, shape: tuple[int, ...]) -> Array:
    (count, height, width, _), (tile, points) = shape, matrix.shape

    def along(y: Array, axis: int, at: int) -> Array:
        return _mix(matrix, [jax.lax.index_in_dim(y, k, axis, False) for k in range(points)], at)

    y = y.reshape(points, points, count, -(-height // tile), -1, y.shape[-1])
    y = unfused(lambda y: along(y, axis=1, at=4), y)  # [points,N,down,across,tile,O]
    y = unfused(lambda y: along(y, axis=0, at=2), y)  # [N,down,tile,across,tile,O]
    return y.reshape(count, height + -height % tile, -1, y.shape[-1])[:, :height, :width]


def _mix(matrix: np.ndarray, terms: list[Array], at: int) -> Array:
    """The sums of `terms` that the rows of `matrix` give, along a new axis `at`."""
    columns = matrix.T.reshape(len(terms), -1, *[1] * (terms[0].ndim - at))
    first, *rest = (c * jnp.expand_dims(term, at) for c, term in zip(columns, terms, strict=True))
    return sum(rest, first)
