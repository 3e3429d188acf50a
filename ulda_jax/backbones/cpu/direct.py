"""Convolutions of any odd size and any stride, as products with blocks of patches.

Everything is float32, and is padded by half the kernel's size.
"""

from collections.abc import Iterator
from math import gcd, prod

from jax import Array

from ulda_jax.backbones.cpu import native, products
from ulda_jax.backbones.cpu.native import Buffer, Index, Kernel, Shape, Value, processor
from ulda_jax.backbones.cpu.native.code import FLOAT
from ulda_jax.backbones.cpu.panels import in_panels, widened

_PIXELS_PER_BLOCK, _PIXELS_PER_TURN = 192, 48


def convolve(x: Array, kernel: Array, stride: int) -> Array:
    weights = _packed(kernel.reshape(-1, kernel.shape[3]))
    y = Shape((len(x), *(-(-side // stride) for side in x.shape[1:3]), kernel.shape[3]))
    outputs, settings = [y, *_scratch(kernel)], {"size": len(kernel), "stride": stride}
    return native.call(_write_convolution, [x, weights], outputs, **settings)[0]


def gradients(x: Array, kernel: Array, d_y: Array, stride: int) -> tuple[Array, Array]:
    """Of `x` and of the kernel. Each is a call of its own, since an image needs no gradient."""
    matrix, settings = kernel.reshape(-1, kernel.shape[3]), {"size": len(kernel), "stride": stride}
    inputs, outputs = [d_y, _packed(matrix.T)], [Shape(x.shape), *_scratch(kernel)]
    d_x = native.call(_write_input_gradient, inputs, outputs, **settings)[0]
    (taps, width), panel = map(in_panels, matrix.shape), processor().panel
    outputs = [Shape((width // panel, taps, panel)), *_scratch(kernel)]
    d_weights = native.call(_write_kernel_gradient, [x, d_y], outputs, **settings)[0]
    d_matrix = d_weights.swapaxes(0, 1).reshape(taps, width)[: len(matrix), : matrix.shape[1]]
    return d_x, d_matrix.reshape(kernel.shape)


def _packed(matrix: Array) -> Array:
    matrix = widened(matrix, 2)
    return matrix.reshape(len(matrix), -1, processor().panel).swapaxes(0, 1)


def _scratch(kernel: Array) -> list[Shape]:
    """For a block's patches, and for its pixels of the output."""
    columns = prod(kernel.shape[:3]), kernel.shape[3]
    return [native.scratch(_PIXELS_PER_BLOCK, products.row_length(count)) for count in columns]


def _write_convolution(
    code: Kernel,
    x: Buffer,
    weights: Buffer,
    y: Buffer,
    patches: Buffer,
    pixels: Buffer,
    size: int,
    stride: int,
) -> None:
    for first, count in code.blocks(prod(y.shape[:3]), _PIXELS_PER_BLOCK):
        _gather(code, x, patches, first, count, size, stride)
        _multiply(code, patches, weights, pixels, count)
        for place in code.shared(count, _PIXELS_PER_TURN):
            _copy(code, pixels.at(place), y.reshape(0, y.shape[3]).at(first + place), y.shape[3])


def _write_kernel_gradient(
    code: Kernel,
    x: Buffer,
    d_y: Buffer,
    d_weights: Buffer,
    patches: Buffer,
    pixels: Buffer,
    size: int,
    stride: int,
) -> None:
    panels, taps, panel = d_weights.shape
    for first, count in code.blocks(prod(d_y.shape[:3]), _PIXELS_PER_BLOCK):
        _gather(code, x, patches, first, count, size, stride)
        _gather(code, d_y, pixels, first, count, size=1, stride=1)
        for turn in code.shared(panels * taps // panel):
            number, tap = turn // (taps // panel), turn % (taps // panel) * panel
            left, right = patches.moved(tap), pixels.moved(number * panel)
            result = d_weights.at(number, tap).reshape(panel, panel)
            products.correlate(code, left, right, result, count, add=first > 0)


def _write_input_gradient(
    code: Kernel,
    d_y: Buffer,
    weights: Buffer,
    d_x: Buffer,
    patches: Buffer,
    pixels: Buffer,
    size: int,
    stride: int,
) -> None:
    channels = d_x.shape[3]
    at_once = gcd(channels, 2 * processor().panel)
    outside = code.local(FLOAT, channels)
    _copy(code, None, outside, channels)
    for image in code.shared(d_x.shape[0]):
        _copy(code, None, d_x.at(image), prod(d_x.shape[1:]))
    for first, count in code.blocks(prod(d_y.shape[:3]), _PIXELS_PER_BLOCK):
        _gather(code, d_y, pixels, first, count, size=1, stride=1)
        _multiply(code, pixels, weights, patches, count)
        for part in code.shared(channels // at_once):  # patches overlap, and channels do not
            for place in code.range(count):
                for tap, pixel in _window(code, d_x, outside, first + place, size, stride):
                    given = patches.at(place, tap * channels + part * at_once).run(at_once)
                    pixel.at(part * at_once).run(at_once)[0] += given[0]


def _window(
    code: Kernel, x: Buffer, outside: Buffer, number: Value, size: int, stride: int
) -> Iterator[tuple[Index, Buffer]]:
    """Each tap's number and its pixel of `x`, for the output's pixel of that `number`."""
    height, width = x.shape[1:3]
    down, across = -(-height // stride), -(-width // stride)
    image, row, column = number // (down * across), number // across % down, number % across
    for i in code.range(size):
        for j in range(size):
            place = row * stride + i - size // 2, column * stride + j - size // 2
            yield i * size + j, x.at(image).inside_or(outside, *place)


def _gather(
    code: Kernel, x: Buffer, patches: Buffer, first: Value, count: Value, size: int, stride: int
) -> None:
    """A block's patches, with zeros after each up to whole panels."""
    channels, length = x.shape[3], size * size * x.shape[3]
    zeros = code.local(FLOAT, channels)
    _copy(code, None, zeros, channels)
    for place in code.shared(count, _PIXELS_PER_TURN):
        for tap, pixel in _window(code, x, zeros, first + place, size, stride):
            _copy(code, pixel, patches.at(place, tap * channels), channels)
        _copy(code, None, patches.at(place, length), in_panels(length) - length)


def _multiply(code: Kernel, left: Buffer, weights: Buffer, result: Buffer, count: Value) -> None:
    parts = (count + _PIXELS_PER_TURN - 1) // _PIXELS_PER_TURN
    for turn in code.shared(parts * weights.shape[0]):
        number, top = turn // parts, turn % parts * _PIXELS_PER_TURN
        rows = left.moved(top * left.shape[1])
        out = result.moved(top * result.shape[1] + number * weights.shape[2])
        height = code.minimum(count - top, _PIXELS_PER_TURN)
        products.multiply(code, rows, weights.at(number), out, height)


def _copy(code: Kernel, source: Buffer | None, target: Buffer, count: int) -> None:
    """So many numbers, or with no `source`, zeros."""
    for first, length in code.chunks(count, 2 * code.lanes):
        target.moved(first).run(length)[0] = source.moved(first).run(length)[0] if source else 0
