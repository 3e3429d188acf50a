"""The sum of a batch's 3x3 patches, and that of their outer products."""

from itertools import product

from jax import Array

from ulda_jax.backbones.cpu import native
from ulda_jax.backbones.cpu.native import Buffer, Index, Kernel, Shape, Value, processor

_SHIFTS = range(3)
_PAIRS = tuple(product(_SHIFTS, repeat=2))


def patch_sums(images: Array) -> tuple[Array, Array]:
    count, height, width, channels = images.shape
    taps, lanes = (3, 3, channels), processor().lanes
    planes = Shape((count, channels, height + 2, width + -width % lanes + lanes))
    outputs = Shape((count, *taps)), Shape((count, *taps, *taps)), planes
    first, second, _ = native.call(_write_patch_sums, [images], outputs)
    return first.sum(axis=0).ravel(), second.sum(axis=0).reshape(9 * channels, -1)


def _write_patch_sums(
    code: Kernel, images: Buffer, first: Buffer, second: Buffer, planes: Buffer
) -> None:
    """A row of taps is one channel at three shifts. Two such rows give nine products."""
    count, height, width, channels = images.shape
    sums, products = code.local(code.vector, 3), code.local(code.vector, 3, 3)

    def shifted(plane: Buffer, row: Index, left: Index, lanes: int) -> list[Value]:
        return [plane.at(row, left + shift).vectors[0].first(lanes) for shift in _SHIFTS]

    for image in code.shared(count):
        _to_planes(code, images.at(image), planes.at(image))
        for one in code.range(3 * channels):
            i, c = one // channels, one % channels
            for j in _SHIFTS:
                sums[j] = 0
            for row in code.range(height):
                for run in code.chunks(width, code.lanes):
                    for j, value in enumerate(shifted(planes.at(image, c), row + i, *run)):
                        sums[j] += value
            for j in _SHIFTS:
                first[image, i, j, c] = sums[j].reduce()
            for other in code.range(one + 1):
                k, d = other // channels, other % channels
                for pair in _PAIRS:
                    products[pair] = 0
                for row in code.range(height):
                    for left, lanes in code.chunks(width, code.lanes):
                        ours = shifted(planes.at(image, c), row + i, left, lanes)
                        theirs = shifted(planes.at(image, d), row + k, left, code.lanes)
                        for j, m in _PAIRS:
                            products[j, m] += ours[j] * theirs[m]
                for j, m in _PAIRS:
                    total = products[j, m].reduce()
                    second[image, i, j, c, k, m, d] = second[image, k, m, d, i, j, c] = total


def _to_planes(code: Kernel, image: Buffer, planes: Buffer) -> None:
    """A plane for each channel, with a border of zeros."""
    height, width, channels = image.shape
    for channel in code.range(channels):
        for row in code.range(height + 2):
            for vector in code.range(planes.vectors.shape[2]):
                planes.vectors[channel, row, vector] = 0
        for row in code.range(height):
            for column in code.range(width):
                planes[channel, row + 1, column + 1] = image[row, column, channel]
