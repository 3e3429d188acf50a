"""The heart of every product: a few rows by a panel of columns, summed in registers."""

import operator
from collections.abc import Callable, Iterator, Sequence

import jax.numpy as jnp
from jax import Array
from llvmlite import ir

from ulda_jax.backbones.cpu.native import Buffer, Index, Kernel, Value, processor

HALVES = (0, 1)  # a panel's two vectors
_UNROLLED = 2


def in_panels(count: int) -> int:
    """Rounded up to whole panels."""
    return count + -count % processor().panel


def widened(x: Array, axes: int = 1) -> Array:
    """With zeros after each of its last `axes`, up to whole panels."""
    spare = [(0, in_panels(count) - count) for count in x.shape[-axes:]]
    return jnp.pad(x, [(0, 0)] * (x.ndim - axes) + spare) if any(map(any, spare)) else x


def unrolled(code: Kernel, depth: int) -> Iterator[Index]:
    for first, count in code.chunks(depth, _UNROLLED):
        yield from (first + step for step in range(count))


class Sums:
    """`[rows, panel]` running sums, which start at zero."""

    def __init__(self, code: Kernel, rows: int, vector: ir.Type | None = None) -> None:
        self.places = [(row, half) for row in range(rows) for half in HALVES]
        self._sums = code.local(vector or code.vector, rows, len(HALVES))
        for place in self.places:
            self._sums[place] = 0

    def __getitem__(self, place: tuple[int, int]) -> Value:
        return self._sums[place]

    def add(
        self,
        column: Sequence[Buffer],
        panel: Buffer,
        multiply: Callable[[Value, Value], Value] = operator.mul,
    ) -> None:
        """Add the outer product of the first number in each of `column` with a row of a panel."""
        right = [panel.vectors[half] for half in HALVES]
        for row, number in enumerate(column):
            left = number[0].spread()
            for half in HALVES:
                self._sums[row, half] += multiply(left, right[half])

    def store(self, rows: Sequence[Buffer], add_if: Value | None = None) -> None:
        for row, half in self.places:
            target, value = rows[row].vectors, self[row, half]
            target[half] = value if add_if is None else add_if.pick(value + target[half], value)
