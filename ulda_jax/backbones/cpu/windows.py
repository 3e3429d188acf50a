"""2x2 pooling with the sums that batch norm needs, in one pass over a map, and one pass back."""

from collections.abc import Iterator, Sequence
from itertools import product

import chex
from jax import Array

from ulda_jax.backbones.cpu import native
from ulda_jax.backbones.cpu.native import Buffer, Index, Kernel, Shape, Value, processor
from ulda_jax.backbones.cpu.native.code import INT32

WINDOW = tuple(product(range(2), repeat=2))


def pool_and_sum(y: Array) -> tuple[Array, Array, Array]:
    """The pooled map, and each channel's sum and sum of squares."""
    count, height, width, channels = y.shape
    chex.assert_is_divisible(channels, processor().lanes)
    outputs = Shape((count, height // 2, width // 2, channels)), Shape((count, 2, channels))
    pooled, sums = native.call(_write_pooling, [y], outputs)
    total, squares = sums.sum(axis=0)
    return pooled, total, squares


def gradient(y: Array, d_pooled: Array, d_sum: Array, d_squares: Array) -> Array:
    inputs = y, d_pooled, d_sum, d_squares
    return native.call(_write_pooling_gradient, inputs, [Shape(y.shape)])[0]


def best_and_winner(values: Sequence[Value]) -> tuple[Value, Value]:
    """The first of equals wins, as in Flax."""
    best, winner = values[0], values[0].like(0).cast("bitcast", INT32)
    for number, value in enumerate(values[1:], start=1):
        better = value > best
        best, winner = better.pick(value, best), better.pick(number, winner)
    return best, winner


def _write_pooling(code: Kernel, y: Buffer, pooled: Buffer, sums: Buffer) -> None:
    y, pooled, sums = y.vectors, pooled.vectors, sums.vectors
    count, height, width, vectors = y.shape
    for image in code.shared(count):
        for vector in code.range(vectors):
            sums[image, 0, vector] = sums[image, 1, vector] = 0
        for (top, rows), (left, columns) in _windows(code, height, width):
            for vector in code.range(vectors):
                places = product(range(rows), range(columns))
                values = [y[image, top + i, left + j, vector] for i, j in places]
                sums[image, 0, vector] += sum(values[1:], values[0])
                sums[image, 1, vector] += sum((x * x for x in values[1:]), values[0] * values[0])
                if rows == columns == 2:
                    pooled[image, top // 2, left // 2, vector] = best_and_winner(values)[0]


def _write_pooling_gradient(
    code: Kernel, y: Buffer, d_pooled: Buffer, d_sum: Buffer, d_squares: Buffer, d_y: Buffer
) -> None:
    y, d_pooled, d_y = y.vectors, d_pooled.vectors, d_y.vectors
    count, height, width, vectors = y.shape
    for image in code.shared(count):
        for (top, rows), (left, columns) in _windows(code, height, width):
            for vector in code.range(vectors):
                places = [
                    (image, top + i, left + j, vector) for i in range(rows) for j in range(columns)
                ]
                values = [y[place] for place in places]
                slope, offset = 2 * d_squares.vectors[vector], d_sum.vectors[vector]
                results = [value * slope + offset for value in values]
                if rows == columns == 2:
                    _, winner = best_and_winner(values)
                    d_best = d_pooled[image, top // 2, left // 2, vector]
                    results = [x + winner.equals(n).pick(d_best, 0) for n, x in enumerate(results)]
                for place, result in zip(places, results, strict=True):
                    d_y[place] = result


def _windows(code: Kernel, height: int, width: int) -> Iterator[tuple[tuple[Index, int], ...]]:
    """Each window's first row and column, and how many it has: an odd edge leaves it one."""
    return ((rows, columns) for rows in code.chunks(height, 2) for columns in code.chunks(width, 2))
