"""A 3x3 convolution of the image itself, 2x2 pooling, a bias and a ReLU, all in registers.

The convolution's output would be the step's largest array by far. Everything is float32, and the
width is in whole panels.
"""

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.fusion import unfused
from ulda_jax.backbones.cpu import native
from ulda_jax.backbones.cpu.native import Buffer, Index, Kernel, Shape, Value, processor
from ulda_jax.backbones.cpu.native.code import FLOAT, INT8, INT32
from ulda_jax.backbones.cpu.panels import HALVES, Sums
from ulda_jax.backbones.cpu.windows import WINDOW, best_and_winner

_INACTIVE = len(WINDOW)  # added to a winner's number where the ReLU's input is not positive
_WINDOWS_AT_ONCE = 48


def forward(images: Array, kernel: Array, bias: Array, slope: float) -> tuple[Array, Array]:
    """The output, and the winners that the gradient needs."""
    chex.assert_shape(kernel, (3, 3, images.shape[3], len(bias)))
    chex.assert_is_divisible(len(bias), processor().panel)
    shape = (len(images), images.shape[1] // 2, images.shape[2] // 2, len(bias))
    outputs = Shape(shape), Shape(shape, "int8")
    y, winners = native.call(_write_block, [_padded(images), kernel, bias], outputs, slope=slope)
    return y, winners


def gradients(images: Array, winners: Array, d_y: Array, slope: float) -> tuple[Array, Array]:
    """Of the kernel and the bias."""
    count, channels, width = len(images), images.shape[3], d_y.shape[3]
    outputs = Shape((count, 9 * channels, width)), Shape((count, width))
    inputs = _padded(images), winners, d_y
    d_kernel, d_bias = native.call(_write_block_gradients, inputs, outputs, slope=slope)
    return d_kernel.sum(axis=0).reshape(3, 3, channels, width), d_bias.sum(axis=0)


def _padded(images: Array) -> Array:
    return unfused(lambda x: jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), images)


def _write_block(
    code: Kernel,
    images: Buffer,
    kernel: Buffer,
    bias: Buffer,
    y: Buffer,
    winners: Buffer,
    slope: float,
) -> None:
    (count, down, across, width), panel = y.shape, processor().panel
    for image in code.shared(count):
        for row in code.range(down):
            for column in code.range(across):
                corner = _rows_from(images, image, 2 * row, 2 * column)
                for number in code.range(width // panel):
                    sums = _convolve_window(code, corner, kernel.moved(number * panel))
                    for half in HALVES:
                        place = image, row, column, 2 * number + half
                        best, winner = best_and_winner([sums[n, half] for n in range(len(WINDOW))])
                        best += bias.vectors[place[3]]
                        y.vectors[place] = (best > 0).pick(best, best * slope)
                        winner += (best > 0).pick(0, _INACTIVE)
                        winners.vectors[place] = winner.cast("trunc", INT8)


def _rows_from(images: Buffer, image: Value, top: Index, left: Index) -> Buffer:
    """`[rows, pixels × channels]` from that corner on, so a patch is three runs of numbers."""
    return images.at(image, top, left).reshape(images.shape[1], images.shape[2] * images.shape[3])


def _convolve_window(code: Kernel, corner: Buffer, kernel: Buffer) -> Sums:
    """A panel of channels, at each of a pooling window's four pixels."""
    sums, channels = Sums(code, len(WINDOW)), kernel.shape[2]
    for row in code.range(3):
        for tap in range(3 * channels):
            pixels = [corner.at(row + i, j * channels + tap) for i, j in WINDOW]
            sums.add(pixels, kernel.at(row, 0, tap))
    return sums


def _write_block_gradients(
    code: Kernel,
    images: Buffer,
    winners: Buffer,
    d_y: Buffer,
    d_kernel: Buffer,
    d_bias: Buffer,
    slope: float,
) -> None:
    (count, down, across, width), panel = d_y.shape, processor().panel
    unpooled = code.local(FLOAT, width // panel, 2, 2 * _WINDOWS_AT_ONCE, panel)
    for image in code.shared(count):
        for vector in code.range(width // code.lanes):
            d_bias.vectors[image, vector] = 0
        for row in code.range(down):
            for left, columns in code.chunks(across, _WINDOWS_AT_ONCE):
                for column in code.range(columns):
                    given = (x.at(image, row, left + column) for x in (winners, d_y))
                    targets = unpooled.moved(2 * column * panel), d_bias.at(image)
                    _unpool(code, slope, *given, *targets)
                corner = _rows_from(images, image, 2 * row, 2 * left)
                for number in code.range(width // panel):
                    result = d_kernel.at(image).moved(number * panel)
                    _correlate(
                        code, corner, unpooled.at(number), 2 * columns, result, row + left > 0
                    )


def _unpool(code: Kernel, slope: float, *buffers: Buffer) -> None:
    """Hand one window's gradient back to its winners, and to the bias."""
    winners, d_y, unpooled, d_bias = (x.vectors for x in buffers)
    for vector in code.range(d_y.shape[0]):
        winner = winners[vector].cast("zext", INT32)
        passed = (winner < _INACTIVE).pick(d_y[vector], d_y[vector] * slope)
        d_bias[vector] += passed
        for number, (i, j) in enumerate(WINDOW):
            won = (winner % _INACTIVE).equals(number)
            unpooled[vector // 2, i, j, vector % 2] = won.pick(passed, 0)


def _correlate(
    code: Kernel, corner: Buffer, d_pixels: Buffer, columns: int, result: Buffer, add: Value
) -> None:
    """The kernel's gradient from two rows of pixels, for a panel of channels."""
    taps = result.shape[0]
    for group in np.array_split(range(taps), -(-taps // processor().rows)):
        sums, places = Sums(code, len(group)), [divmod(tap, taps // 3) for tap in group.tolist()]
        for row in code.range(2):
            for column in code.range(columns):
                pixels = [corner.at(row + i, column * (taps // 9) + j) for i, j in places]
                sums.add(pixels, d_pixels.at(row, column))
        sums.store([result.at(tap) for tap in group.tolist()], add_if=add)
