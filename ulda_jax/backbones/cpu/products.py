"""Matrix products, one panel of columns at a time."""

import operator
from collections.abc import Callable

from ulda_jax.backbones.cpu.native import Buffer, Kernel, Value, processor
from ulda_jax.backbones.cpu.panels import Sums, in_panels, unrolled

_CACHE_LINE = 16  # floats


def row_length(columns: int) -> int:
    """For a factor in scratch space, so that its rows do not crowd into a few sets of the cache."""
    columns = in_panels(columns)
    return columns + _CACHE_LINE * (columns % (8 * _CACHE_LINE) == 0)


def multiply(
    code: Kernel,
    left: Buffer,
    right: Buffer,
    result: Buffer,
    count: Value,
    times: Callable[[Value, Value], Value] = operator.mul,
) -> None:
    """`result = left[:count] @ right`. It runs on to a whole group of rows, which must exist."""
    rows = processor().rows
    for group in code.range((count + rows - 1) // rows):
        sums = Sums(code, rows, result.vectors.element)
        members = [group * rows + row for row in range(rows)]
        for step in unrolled(code, right.shape[0]):
            sums.add([left.at(row, step) for row in members], right.at(step), times)
        sums.store([result.at(row) for row in members])


def correlate(
    code: Kernel, left: Buffer, right: Buffer, result: Buffer, count: Value, add: Value
) -> None:
    """`left[:count].T @ right[:count]`, into or onto `result`."""
    for first, rows in code.chunks(result.shape[0], processor().rows):
        sums = Sums(code, rows)
        for step in code.range(count):
            sums.add([left.at(step, first + row) for row in range(rows)], right.at(step))
        sums.store([result.at(first + row) for row in range(rows)], add_if=add)
