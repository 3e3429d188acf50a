"""A 3x3 convolution by Winograd's method: a tile of n×n outputs costs (n + 2)² products, not 9n².

The tiles go through in blocks that stay in the cache: to their points, through one matrix product
for each point, and back. Everything is float32, and channels are padded to whole panels.
"""

from functools import partial
from math import gcd, isqrt
from typing import NamedTuple

import chex
import numpy as np
from jax import Array

from ulda_jax.backbones.cpu import native, products
from ulda_jax.backbones.cpu.native import Buffer, Index, Kernel, Shape, Value, processor
from ulda_jax.backbones.cpu.native.code import FLOAT
from ulda_jax.backbones.cpu.panels import in_panels, widened
from ulda_jax.backbones.cpu.tiles import Grid, transform, transforms

# Rounding errors triple with each step in size. These keep them under 1e-4 of the largest value.
LARGEST_TILE, LARGEST_WITHOUT_GRADIENTS = 6, 7
_TILES_PER_BLOCK = 72, 144  # for narrow layers, and for those whose weights take long to read
_CHANNELS_AT_ONCE = 64


def best_tile(height: int, width: int, largest: int = LARGEST_TILE) -> int:
    """The size that needs the fewest products. It ignores the batch, so rounding does too."""

    def cost(tile: int) -> float:  # reading the kernel costs about half as much as a tile
        return (tile + 2) ** 2 * (-(-height // tile) * -(-width // tile) + 0.5)

    return min(range(2, largest + 1), key=cost)


def convolve(x: Array, kernel: Array, tile: int) -> Array:
    """With `kernel[3,3,C,O]`, padded to keep its size."""
    width, x, kernel = kernel.shape[3], widened(x), widened(kernel, 2)
    tiling = _Tiling.of(x.shape, tile, width)
    outputs = *tiling.outputs(x.shape, width), _at_points(kernel, tile)
    return native.call(_write_convolution, [x, kernel], outputs, tiling=tiling)[0][..., :width]


def transform_kernel(kernel: Array, tile: int) -> Array:
    """For a kernel that is used many times."""
    kernel = widened(kernel, 2)
    return native.call(_write_kernel_transform, [kernel], [_at_points(kernel, tile)])[0]


def convolve_transformed(x: Array, transformed: Array, width: int) -> Array:
    x, panel = widened(x), processor().panel
    chex.assert_shape(transformed, (None, in_panels(width) // panel, x.shape[3], panel))
    tiling = _Tiling.of(x.shape, isqrt(len(transformed)) - 2, width)
    outputs = tiling.outputs(x.shape, width)
    return native.call(_write_products, [x, transformed], outputs, tiling=tiling)[0][..., :width]


def gradients(x: Array, kernel: Array, d_y: Array, tile: int) -> tuple[Array, Array]:
    """Of `x` and of the kernel. Both are convolutions of `d_y`, so they share its tiles."""
    channels, width = kernel.shape[2:]
    x, d_y, kernel = widened(x), widened(d_y), widened(kernel, 2)
    swapped, tiling = kernel.swapaxes(2, 3), _Tiling.of(x.shape, tile, width)
    at_points = _at_points(swapped, tile), _at_points(kernel, tile)
    outputs = Shape(kernel.shape), *tiling.outputs(d_y.shape, channels), *at_points
    d_kernel, d_x, *_ = native.call(_write_gradients, [x, swapped, d_y], outputs, tiling=tiling)
    return d_x[..., :channels], d_kernel[:, :, :channels, :width]


def _at_points(kernel: Array, tile: int) -> Shape:
    panel = processor().panel
    return Shape(((tile + 2) ** 2, kernel.shape[3] // panel, kernel.shape[2], panel))


class _Tiling(NamedTuple):
    tile: int
    down: int
    across: int
    tiles: int
    block: int

    @classmethod
    def of(cls, shape: tuple[int, ...], tile: int, width: int) -> "_Tiling":
        down, across = (-(-side // tile) for side in shape[1:3])
        count, rows = shape[0] * down * across, processor().rows
        most = _TILES_PER_BLOCK[shape[3] * width > _CHANNELS_AT_ONCE**2]
        even = -(-count // max(-(-count // most), 1))
        return cls(tile, down, across, count, max(even + -even % rows, rows))

    def outputs(self, shape: tuple[int, ...], width: int) -> list[Shape]:
        """The result, and scratch space `[points, tiles, channels]` for the input and for it."""
        rows = (self.tile + 2) ** 2, self.block + 1  # one more, to keep off powers of two
        scratch = [native.scratch(*rows, products.row_length(count)) for count in (shape[3], width)]
        return [Shape((*shape[:3], in_panels(width))), *scratch]


def _write_kernel_transform(code: Kernel, taps: Buffer, points: Buffer, back: bool = False) -> None:
    side, (panels, channels, panel) = isqrt(points.shape[0]), points.shape[1:]
    matrix = transforms(side - 2).kernel
    for number in code.shared(panels):
        for channel in code.range(channels):
            tap = _grid(taps.reshape(9, *taps.shape[2:]).moved((channel * panels + number) * panel))
            point = _grid(points.moved((number * channels + channel) * panel))
            grids = (point, tap) if back else (tap, point)
            transform(code, matrix.T if back else matrix, *grids, panel)


def _write_convolution(
    code: Kernel, x: Buffer, kernel: Buffer, *outputs: Buffer, tiling: _Tiling
) -> None:
    """The transformed kernel is scratch space, or XLA would keep every layer's at once."""
    y, of_x, of_y, weights = outputs
    _write_kernel_transform(code, kernel, weights)
    _write_products(code, x, weights, y, of_x, of_y, tiling)


def _write_products(
    code: Kernel,
    x: Buffer,
    weights: Buffer,
    y: Buffer,
    of_x: Buffer,
    of_y: Buffer,
    tiling: _Tiling,
) -> None:
    into, _, out = transforms(tiling.tile)
    for first, count in code.blocks(tiling.tiles, tiling.block):
        _move(code, tiling, into, x, of_x, first, count, to_points=True)
        for point in code.shared(weights.shape[0]):
            _multiply(code, of_x.at(point), weights.at(point), of_y.at(point), count)
        _move(code, tiling, out, y, of_y, first, count, to_points=False)


def _write_gradients(
    code: Kernel, x: Buffer, swapped: Buffer, d_y: Buffer, *outputs: Buffer, tiling: _Tiling
) -> None:
    d_kernel, d_x, of_y, of_x, weights, d_weights = outputs
    _write_kernel_transform(code, swapped, weights)
    into, _, out = transforms(tiling.tile)
    into, out = into[:, ::-1], out[::-1]  # mirrored tiles save transforming a mirrored kernel
    for first, count in code.blocks(tiling.tiles, tiling.block):
        _move(code, tiling, into, d_y, of_y, first, count, to_points=True)
        _move(code, tiling, out.T, x, of_x, first, count, to_points=True)
        for point in code.shared(weights.shape[0]):
            at_x, at_y = of_x.at(point), of_y.at(point)
            for number in code.range(d_weights.shape[1]):
                right, result = at_y.moved(number * d_weights.shape[3]), d_weights.at(point, number)
                products.correlate(code, at_x, right, result, count, add=first > 0)
            _multiply(code, at_y, weights.at(point), at_x, count)
        _move(code, tiling, out, d_x, of_x, first, count, to_points=False)
    _write_kernel_transform(code, d_kernel, d_weights, back=True)


def _move(
    code: Kernel,
    tiling: _Tiling,
    matrix: np.ndarray,
    images: Buffer,
    points: Buffer,
    first: Value,
    count: Value,
    to_points: bool,
) -> None:
    """Transform a block's tiles. A window is as wide as `matrix`: a tile, or one with a border."""
    channels, tile = images.shape[3], tiling.tile
    border = (matrix.shape[to_points] - tile) // 2
    at_once = gcd(channels, _CHANNELS_AT_ONCE)
    outside = code.local(FLOAT, at_once)  # zeros to read, or a place for what is not wanted
    for vector in range(at_once // code.lanes):
        outside.vectors[vector] = 0
    for place in code.shared(count, processor().rows):
        row, column = (first + place) // tiling.across, (first + place) % tiling.across
        image = images.at(row // tiling.down)
        corner = row % tiling.down * tile - border, column * tile - border
        for part in code.range(channels // at_once):
            pixel = partial(_pixel, image.moved(part * at_once), outside, corner)
            point = _grid(points.moved(place * points.shape[2] + part * at_once))
            source, target = (pixel, point) if to_points else (point, pixel)
            transform(code, matrix, source, target, at_once)


def _pixel(
    image: Buffer, outside: Buffer, corner: tuple[Value, Value], i: Index, j: Index
) -> Buffer:
    return image.inside_or(outside, corner[0] + i, corner[1] + j)


def _grid(points: Buffer) -> Grid:
    """The first axis as rows and columns."""
    side = isqrt(points.shape[0])
    return lambda i, j: points.at(i * side + j).reshape(points.shape[-1])


def _multiply(code: Kernel, tiles: Buffer, weights: Buffer, result: Buffer, count: Value) -> None:
    panels, _, panel = weights.shape
    for number in code.range(panels):
        products.multiply(code, tiles, weights.at(number), result.moved(number * panel), count)
