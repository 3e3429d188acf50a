"""A dense layer for inference in 16-bit integers, which x86 multiplies faster than floats.

Each row of the input and each column of the kernel is scaled and rounded. Its length is kept so
short that no result can overflow, by the Cauchy–Schwarz inequality, and its numbers so small that
any two can be added. The factors keep about 11 bits, where bfloat16 has 8.

The product is Strassen's (1969), which takes seven products of the factors' quarters for eight. In
integers that is exact, even where a sum wraps on the way. The quarters of the input are the halves
of two neighbouring rows, a pair. Those of the kernel are the halves of two panels.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from llvmlite import ir

from ulda_jax.backbones.cpu import native
from ulda_jax.backbones.cpu.native import Buffer, Index, Kernel, Shape, Value, processor
from ulda_jax.backbones.cpu.native.code import FLOAT, INT16, INT32
from ulda_jax.backbones.cpu.panels import HALVES, in_panels, widened
from ulda_jax.backbones.cpu.products import multiply

_LENGTH, _LARGEST = 46_000, 16_000
_LEAST_SCALE = 1e-22  # to divide by, for a row of zeros
_PRODUCTS = 7
_PAIRS_PER_BLOCK = 36  # of rows: whole groups of rows, on any processor
_PAIRED_PRODUCTS = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}  # by lanes


def _left_factors(a: Value, b: Value, c: Value, d: Value) -> list[Value]:
    """Quarters are in the order of reading, here and below."""
    return [a + d, c + d, a, d, a + b, c - a, b - d]


def _right_factors(a: Any, b: Any, c: Any, d: Any) -> list[np.ndarray]:
    return [a + d, a, b - d, c - a, d, a + b, c + d]


def _result(m: Sequence[Value]) -> list[Value]:
    return [m[0] + m[3] - m[4] + m[6], m[2] + m[4], m[1] + m[3], m[0] - m[1] + m[2] + m[5]]


class Rounded(NamedTuple):
    kernel: ArrayLike  # [panels / 2, 7, inputs / 4, panel], where each int32 is a pair of int16
    scales: ArrayLike  # [panels × panel]


def _in_two_panels(count: int) -> int:
    return count + -count % (2 * processor().panel)


def rounded(kernel: np.ndarray) -> Rounded:
    """A kernel as `dense` takes it. It is read by columns, as published weights lie in memory."""
    lengths, largest = np.sqrt(np.einsum("io,io->o", kernel, kernel)), np.abs(kernel).max(axis=0)
    scales = np.maximum(lengths / _LENGTH, largest / _LARGEST) + _LEAST_SCALE
    whole = np.zeros((_in_two_panels(len(scales)), in_panels(len(kernel))), np.int16)
    np.rint(kernel.T / scales[:, None], whole[: len(scales), : len(kernel)], casting="unsafe")
    pairs = whole.view(np.int32).reshape(-1, 2, processor().panel, 2, whole.shape[1] // 4)
    upper, lower = pairs.transpose(3, 1, 0, 4, 2).copy().view(np.int16)
    factors = np.stack(_right_factors(*upper, *lower), axis=1)
    return Rounded(factors.view(np.int32), np.pad(scales, (0, len(whole) - len(scales))))


def dense(x: Array, weights: Rounded, bias: Array) -> Array:
    """`x @ kernel + bias`, in float32. No row affects another's rounding."""
    rows, panel = widened(x.reshape(-1, x.shape[-1]).astype(np.float32)), processor().panel
    (count, depth), width = rows.shape, _in_two_panels(len(bias))
    chex.assert_shape(weights.kernel, (width // (2 * panel), _PRODUCTS, depth // 4, panel))
    blocks = -(-count // (2 * _PAIRS_PER_BLOCK))
    outputs = (
        Shape((count, width)),
        Shape((blocks, _PRODUCTS, _PAIRS_PER_BLOCK, depth // 2), "int16"),
        Shape((blocks, _PRODUCTS, _PAIRS_PER_BLOCK, panel), "int32"),
    )
    inputs = rows, *weights, jnp.pad(bias, (0, width - len(bias)))
    y, *_ = native.call(_write_dense, inputs, outputs)
    return y[:, : len(bias)].reshape(*x.shape[:-1], -1)


def _write_dense(
    code: Kernel,
    x: Buffer,
    kernel: Buffer,
    scales: Buffer,
    bias: Buffer,
    y: Buffer,
    all_factors: Buffer,
    all_products: Buffer,
) -> None:
    count, row_scales = x.shape[0], code.local(FLOAT, _PAIRS_PER_BLOCK, 2)

    def rows_of(pair: Index) -> list[Value]:
        """An odd last row is paired with itself."""
        return [code.minimum(2 * pair + n, count - 1) for n in HALVES]

    for block in code.shared(all_factors.shape[0]):
        first = block * _PAIRS_PER_BLOCK
        pairs = code.minimum((count + 1) // 2 - first, _PAIRS_PER_BLOCK)
        factors, products = all_factors.at(block), all_products.at(block)
        for pair in code.range(pairs):
            rows = [x.at(row).vectors for row in rows_of(first + pair)]
            for n in HALVES:
                row_scales[pair, n] = _scale(code, rows[n])
            _round(code, rows, row_scales.at(pair), [factors.at(m, pair) for m in range(_PRODUCTS)])
        for number in code.range(kernel.shape[0]):
            for m in code.range(_PRODUCTS):
                left = factors.at(m).reshape(_PAIRS_PER_BLOCK, kernel.shape[2], element=INT32)
                multiply(code, left, kernel.at(number, m), products.at(m), pairs, _paired_products)
            for pair in code.range(pairs):
                places = rows_of(first + pair)
                for half in HALVES:
                    totals = _result([products.vectors[m, pair, half] for m in range(_PRODUCTS)])
                    for (n, side), total in zip(product(HALVES, HALVES), totals, strict=True):
                        vector = 4 * number + 2 * side + half
                        scaled = total.cast("sitofp", FLOAT) * row_scales[pair, n].spread()
                        y.vectors[places[n], vector] = (
                            scaled * scales.vectors[vector] + bias.vectors[vector]
                        )


def _scale(code: Kernel, row: Buffer) -> Value:
    """What a row's whole numbers are to be multiplied by."""
    squares, largest = code.local(code.vector, 1), code.local(code.vector, 1)
    squares[0] = largest[0] = 0
    for pair in code.range(row.shape[0] // 2):
        a, b = (x * x for x in (row[2 * pair], row[2 * pair + 1]))
        squares[0] += a + b
        largest[0] = largest[0].maximum(a.maximum(b))
    by_largest = largest[0].reduce(Value.maximum) * (_LENGTH / _LARGEST) ** 2
    return squares[0].reduce().maximum(by_largest).apply("sqrt") / _LENGTH + _LEAST_SCALE


def _round(code: Kernel, rows: list[Buffer], scales: Buffer, factors: list[Buffer]) -> None:
    gains, apart = [scales[n].reciprocal().spread() for n in HALVES], rows[0].shape[0] // 2
    for vector in code.range(apart):
        scaled = (rows[n][vector + k] * gains[n] for n in HALVES for k in (0, apart))
        quarters = (x.apply("rint").cast("fptosi", INT32).cast("trunc", INT16) for x in scaled)
        for factor, value in zip(factors, _left_factors(*quarters), strict=True):
            factor.vectors[vector] = value


def _paired_products(a: Value, b: Value) -> Value:
    halves = ir.VectorType(INT16, 2 * a.code.lanes)
    factors = (x.like(x.code.builder.bitcast(x.raw, halves)) for x in (a, b))
    return a.code.call(_PAIRED_PRODUCTS[a.code.lanes], a.type, *factors)
