"""A dense layer for inference in 16-bit integers, which x86 multiplies faster than floats.

Each row of the input and each column of the kernel is scaled to one length, and rounded. No sum can
then overflow, by the Cauchy–Schwarz inequality, and the factors keep about 11 bits, where bfloat16
has 8.
"""

from typing import NamedTuple

import chex
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from llvmlite import ir

from ulda_jax.backbones.cpu import native
from ulda_jax.backbones.cpu.native import Buffer, Kernel, Shape, Value, processor
from ulda_jax.backbones.cpu.native.code import FLOAT, INT16, INT32
from ulda_jax.backbones.cpu.panels import Sums, in_panels, unrolled, widened

_LENGTH = 32_000
_SHORTEST = 1e-18  # a length to divide by, for a row of zeros
_ROWS_PER_BLOCK = 96
_PAIRED_PRODUCTS = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}  # by lanes


class Rounded(NamedTuple):
    kernel: ArrayLike  # [panels, inputs / 2, panel], where each int32 is a pair of int16
    scales: ArrayLike  # [panels × panel]


def rounded(kernel: np.ndarray) -> Rounded:
    """A kernel as `dense` takes it. It is read by columns, as published weights lie in memory."""
    scales = (np.sqrt(np.einsum("io,io->o", kernel, kernel)) + _SHORTEST) / _LENGTH
    whole = np.zeros([in_panels(count) for count in kernel.T.shape], np.int16)
    np.rint(kernel.T / scales[:, None], whole[: len(scales), : len(kernel)], casting="unsafe")
    pairs = whole.view(np.int32).reshape(-1, processor().panel, whole.shape[1] // 2)
    return Rounded(pairs.swapaxes(1, 2).copy(), np.pad(scales, (0, len(whole) - len(scales))))


def dense(x: Array, weights: Rounded, bias: Array) -> Array:
    """`x @ kernel + bias`, in float32. No row affects another's rounding."""
    rows, panel = widened(x.reshape(-1, x.shape[-1]).astype(np.float32)), processor().panel
    chex.assert_shape(weights.kernel, (in_panels(len(bias)) // panel, rows.shape[1] // 2, panel))
    inputs = rows, *weights, widened(bias)
    outputs = Shape((len(rows), in_panels(len(bias)))), Shape(rows.shape, "int16")
    y, _ = native.call(_write_dense, inputs, outputs)
    return y[:, : len(bias)].reshape(*x.shape[:-1], -1)


def _paired_products(a: Value, b: Value) -> Value:
    halves = ir.VectorType(INT16, 2 * a.code.lanes)
    factors = (x.like(x.code.builder.bitcast(x.raw, halves)) for x in (a, b))
    return a.code.call(_PAIRED_PRODUCTS[a.code.lanes], a.type, *factors)


def _write_dense(
    code: Kernel, x: Buffer, kernel: Buffer, scales: Buffer, bias: Buffer, y: Buffer, whole: Buffer
) -> None:
    count, (panels, depth, _), rows = x.shape[0], kernel.shape, processor().rows
    pairs = whole.reshape(count, depth, element=INT32)
    row_scales = code.local(FLOAT, _ROWS_PER_BLOCK)
    for block in code.shared(-(-count // _ROWS_PER_BLOCK)):
        top = block * _ROWS_PER_BLOCK
        height = code.minimum(count - top, _ROWS_PER_BLOCK)
        for row in code.range(height):
            row_scales[row] = _round(code, x.at(top + row).vectors, whole.at(top + row).vectors)
        for number in code.range(panels):
            for group in code.range((height + rows - 1) // rows):
                # Past the end, the last row is done again.
                members = [code.minimum(group * rows + n, height - 1) for n in range(rows)]
                left = [pairs.at(top + row) for row in members]
                sums = Sums(code, rows, ir.VectorType(INT32, code.lanes))
                for pair in unrolled(code, depth):
                    sums.add(
                        [row.at(pair) for row in left], kernel.at(number, pair), _paired_products
                    )
                for n, half in sums.places:
                    vector = 2 * number + half
                    product = sums[n, half].cast("sitofp", FLOAT) * row_scales[members[n]].spread()
                    y.vectors[top + members[n], vector] = (
                        product * scales.vectors[vector] + bias.vectors[vector]
                    )


def _round(code: Kernel, row: Buffer, whole: Buffer) -> Value:
    """Returns what the whole numbers are to be multiplied by."""
    squares = code.local(code.vector, 1)
    squares[0] = 0
    for pair in code.range(row.shape[0] // 2):
        a, b = row[2 * pair], row[2 * pair + 1]
        squares[0] += a * a + b * b
    scale = (squares[0].reduce().apply("sqrt") + _SHORTEST) / _LENGTH
    gain = scale.reciprocal().spread()
    for vector in code.range(row.shape[0]):
        whole[vector] = (row[vector] * gain).apply("rint").cast("fptosi", INT16)
    return scale
