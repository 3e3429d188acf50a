"""Matrix products in bfloat16 on the tile registers of Intel's AMX, with sums in float32.

A tile is 16×16 words, and a word holds two factors that lie 16 apart along the summed axis. That
axis runs along the rows of a left factor's tiles, and down the columns of a right factor's.
"""

import ctypes
import sys
from functools import cache
from itertools import product

import chex
import numpy as np
from jax import Array
from llvmlite import binding, ir

from ulda_jax.backbones.cpu import native
from ulda_jax.backbones.cpu.native import Buffer, Kernel, Shape, Value
from ulda_jax.backbones.cpu.native.code import INT8, INT32
from ulda_jax.backbones.cpu.panels import HALVES, widened

_SIDE, _ROW_BYTES = 16, 64
_PANEL = 2 * _SIDE
_LEFT, _RIGHT = 4, 6  # the first registers of the factors. Those before them hold the sums
# Palette 1, and then each of the eight registers' bytes a row and rows.
_CONFIGURATION = [1, *[0] * 15, *[_ROW_BYTES, 0] * 8, *[0] * 16, *[_SIDE] * 8, *[0] * 8]
_ARCH_PRCTL, _REQUEST_STATE, _TILE_DATA = 158, 0x1023, 18


@cache
def available() -> bool:
    """Linux gives a process these registers only once it has asked for them."""
    features = binding.get_host_cpu_features()
    if sys.platform != "linux" or not (features.get("amx-bf16") and features.get("avx512bw")):
        return False
    return not ctypes.CDLL(None).syscall(_ARCH_PRCTL, _REQUEST_STATE, _TILE_DATA)


def packed_kernel(kernel: np.ndarray) -> np.ndarray:
    """The right factor's tiles: `[outputs / 16, inputs / 32, 16, 16]`, padded with 0."""
    rows = np.pad(kernel.T, [(0, -length % _PANEL) for length in kernel.T.shape])
    halves = ((rows.astype(np.float32).view(np.uint32) + 0x8000) >> 16).astype(np.uint16)
    tiles = halves.reshape(len(rows) // _SIDE, _SIDE, -1, 2, _SIDE).transpose(0, 2, 4, 1, 3)
    return tiles.copy().view(np.int32)[..., 0]


def dense(x: Array, weights: Array, bias: Array) -> Array:
    """`x @ kernel + bias`, from a `packed_kernel`. No row affects another's rounding."""
    rows, padded = widened(x.reshape(-1, x.shape[-1]).astype(np.float32)), widened(bias)
    tiles = Shape((2 * -(-len(rows) // _PANEL), rows.shape[1] // _PANEL, _SIDE, _SIDE), "int32")
    chex.assert_shape(weights, (len(padded) // _SIDE, *tiles.shape[1:]))
    (left,) = native.call(_write_packing, [rows], [tiles])
    (y,) = native.call(_write_product, (left, weights, padded), [Shape((len(rows), len(padded)))])
    return y[:, : len(bias)].reshape(*x.shape[:-1], -1)


def _write_packing(code: Kernel, x: Buffer, tiles: Buffer) -> None:
    count = x.shape[0]

    def rounded(row: Value, vector: Value) -> Value:
        """In the upper half of each word."""
        bits = x.vectors[code.minimum(row, count - 1), vector].cast("bitcast", INT32)
        return (bits + 0x8000) & (row < count).pick(-0x10000, 0).spread()

    for band in code.shared(-(-count // _PANEL), at_once=2):
        for panel in code.range(x.shape[1] // _PANEL):
            for half in code.range(2):
                words = []
                for step in range(_SIDE):
                    low, high = (
                        rounded((2 * band + half) * _SIDE + step, 2 * panel + j) for j in HALVES
                    )
                    words.append(low // 0x10000 + high)
                place = 2 * band + half, panel
                for step, word in enumerate(words):
                    tiles.at(*place, step).vectors[0] = word


def _write_product(code: Kernel, left: Buffer, right: Buffer, bias: Buffer, y: Buffer) -> None:
    def instruction(name: str, *arguments: int | Value) -> None:
        """Python's numbers name registers."""
        code.call(f"llvm.x86.{name}", ir.VoidType(), *(code.value(x, INT8) for x in arguments))

    configuration = code.local(INT8, len(_CONFIGURATION))
    whole = configuration.run(len(_CONFIGURATION))
    whole[0] = whole.element(_CONFIGURATION)
    sums, stride = code.local(code.vector, 2, 2, _SIDE), code.value(_ROW_BYTES)
    corners = list(product(HALVES, HALVES))
    for band in code.shared(left.shape[0] // 2):
        instruction("ldtilecfg", configuration.pointer)
        rows = code.minimum(y.shape[0] - band * _PANEL, _PANEL)
        for panel in code.range(right.shape[0] // 2):
            for row in code.range(rows):
                for j in HALVES:
                    _prefetch(code, y.vectors.at(band * _PANEL + row, 2 * panel + j))
            for i, j in corners:
                instruction("tilezero", 2 * i + j)
            for step in code.range(left.shape[1]):
                for i, j in corners:
                    if not j:
                        tile = left.at(2 * band + i, step)
                        instruction("tileloadd64", _LEFT + i, tile.pointer, stride)
                    if not i:  # with a hint that keeps the left factor in the nearest cache
                        tile = right.at(2 * panel + j, step)
                        instruction("tileloaddt164", _RIGHT + j, tile.pointer, stride)
                    instruction("tdpbf16ps", 2 * i + j, _LEFT + i, _RIGHT + j)
            for i, j in corners:
                instruction("tilestored64", 2 * i + j, sums.at(i, j).pointer, stride)
            for row in code.range(rows):
                for j in HALVES:
                    total = sums[row // _SIDE, j, row % _SIDE] + bias.vectors[2 * panel + j]
                    y.vectors[band * _PANEL + row, 2 * panel + j] = total
        instruction("tilerelease")


def _prefetch(code: Kernel, place: Buffer) -> None:
    """Into the second cache, while the product that will be written there is summed."""
    hints = (code.value(hint, INT32) for hint in (0, 2, 1))
    code.call("llvm.prefetch.p0", ir.VoidType(), place.pointer, *hints)
