"""The transforms of Winograd's method, between a tile of pixels and its points."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ulda_jax.backbones.cpu.native import Buffer, Index, Kernel, Value

_ROUNDING = 1e-9
Grid = Callable[[Index, Index], Buffer]
"""The channels at a row and a column."""


class Transforms(NamedTuple):
    input: np.ndarray  # [tile + 2, tile + 2]
    kernel: np.ndarray  # [tile + 2, 3]
    output: np.ndarray  # [tile, tile + 2]


@cache
def transforms(tile: int) -> Transforms:
    # Points at equal angles round better than the usual 0, ±1, ±2 and infinity.
    angles = np.linspace(0, np.pi, tile + 2, endpoint=False)[:, None]

    def values(terms: int) -> np.ndarray:
        return np.cos(angles) ** np.arange(terms)[::-1] * np.sin(angles) ** np.arange(terms)

    return Transforms(np.linalg.inv(values(tile + 2)).T, values(3), values(tile).T)


def transform(code: Kernel, matrix: np.ndarray, source: Grid, target: Grid, channels: int) -> None:
    """`target = matrix @ source @ matrix.T`, for each of so many channels."""
    (after, before), vectors = matrix.shape, channels // code.lanes
    between = code.local(code.vector, after, before, vectors)

    def along(sources: list[Buffer], targets: list[Buffer]) -> None:
        for vector in code.range(vectors):
            for row, value in zip(targets, _mix(matrix, [x[vector] for x in sources]), strict=True):
                row[vector] = value

    for column in code.range(before):
        sources = [source(row, column).vectors for row in range(before)]
        along(sources, [between.at(row, column) for row in range(after)])
    for row in code.range(after):
        targets = [target(row, column).vectors for column in range(after)]
        along([between.at(row, column) for column in range(before)], targets)


def _mix(matrix: np.ndarray, terms: list[Value]) -> list[Value]:
    """`matrix @ terms`. Mirrored points differ only in signs, which halves the multiplications."""
    matrix = np.where(np.abs(matrix) < _ROUNDING, 0, matrix)
    for a, b, same in _mirrored(matrix.T):
        terms[a], terms[b] = terms[a] + terms[b], terms[a] - terms[b]
        matrix[:, b], matrix[:, a] = matrix[:, a] * ~same, matrix[:, a] * same
    results = {}
    for a, b, same in _mirrored(matrix):
        even, odd = _dot(matrix[a] * same, terms), _dot(matrix[a] * ~same, terms)
        results[a], results[b] = even + odd, even - odd
    return [results.get(number) or _dot(row, terms) for number, row in enumerate(matrix)]


def _mirrored(rows: np.ndarray) -> list[tuple[int, int, np.ndarray]]:
    """Pairs of rows that are alike but for some signs, and where the signs are the same."""
    pairs = ((a, len(rows) - a) for a in range(1, (len(rows) + 1) // 2))
    alike = [(a, b) for a, b in pairs if np.allclose(np.abs(rows[a]), np.abs(rows[b]))]
    return [(a, b, rows[a] * rows[b] > 0) for a, b in alike]


def _dot(weights: np.ndarray, terms: Sequence[Value]) -> Value:
    products = [term * weight for term, weight in zip(terms, weights, strict=True) if weight]
    return sum(products[1:], products[0]) if products else terms[0].like(0)
