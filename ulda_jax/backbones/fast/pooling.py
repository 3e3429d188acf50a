"""Max pooling that remembers each window's winner, so that its gradient needs no scatter."""

from collections.abc import Callable
from functools import cache, reduce
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.derivatives import with_gradient
from ulda_jax._base.fusion import unfused
from ulda_jax.backbones import cpu


def _unfused_on_cpu(function: Callable[..., Array], *arrays: Array) -> Array:
    """An accelerator gains by fusing, and would wait for the host at `unfused`'s branch."""
    return unfused(function, *arrays) if cpu.in_use() else function(*arrays)


def best_and_winner(x: Array, size: int = 2) -> tuple[Array, Array]:
    """Of windows at a stride of 2. The first of equals wins, as in Flax."""
    count, height, width, channels = x.shape
    down, across = height - size + 1, width - size + 1
    *others, last = taps = [
        jax.lax.slice(x, (0, i, j, 0), (count, i + down, j + across, channels), (1, 2, 2, 1))
        for i, j in product(range(size), repeat=2)
    ]
    best = reduce(jax.lax.max, taps)
    winner = jnp.full_like(last, len(others), jnp.int8)
    for number, tap in reversed(list(enumerate(others))):
        winner = jnp.where(tap == best, np.int8(number), winner)
    return best, winner


def to_winners(d_best: Array, winner: Array) -> Array:
    """The gradient of 2x2 pooling."""
    count, down, across, channels = winner.shape
    places = np.arange(4, dtype=np.int8).reshape(2, 1, 2, 1)

    def spread(d_best: Array, winner: Array) -> Array:
        return jnp.where(winner[:, :, None, :, None] == places, d_best[:, :, None, :, None], 0)

    return _unfused_on_cpu(spread, d_best, winner).reshape(count, 2 * down, 2 * across, channels)


def _to_overlapping_winners(d_best: Array, winner: Array) -> Array:
    """Of 3x3 pooling. A window's last row and column are the first of the next windows."""
    count, down, across, channels = winner.shape
    d_best, winner = (
        _unfused_on_cpu(lambda x: jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), x)
        for x in (d_best, winner)
    )

    def spread(d_best: Array, winner: Array) -> Array:
        parts = []
        for back, left in product((0, 1), repeat=2):
            row, column = np.ix_(2 * back + np.arange(2), 2 * left + np.arange(2))
            places = np.where((row < 3) & (column < 3), 3 * row + column, -1).astype(np.int8)
            d, won = (
                x[:, 1 - back :, None, 1 - left :, None][:, : down + 1, :, : across + 1]
                for x in (d_best, winner)
            )
            parts.append(jnp.where(won == places.reshape(2, 1, 2, 1), d, 0))
        return sum(parts[1:], parts[0])

    return _unfused_on_cpu(spread, d_best, winner).reshape(count, 2 * down + 2, -1, channels)


@cache
def _pooling(size: int, height: int, width: int) -> Any:
    def backward(winner: Array, d_best: Array) -> tuple[Array]:
        d_x = (to_winners if size == 2 else _to_overlapping_winners)(d_best, winner)
        fit = [(0, 0, 0), (0, height - d_x.shape[1], 0), (0, width - d_x.shape[2], 0), (0, 0, 0)]
        return (jax.lax.pad(d_x, np.zeros((), d_x.dtype), fit),)

    return with_gradient(lambda x: best_and_winner(x, size), backward)


def max_pool(x: Array, size: int) -> Array:
    """Over windows of 2 or 3, at a stride of 2, without padding."""
    return _pooling(size, *x.shape[1:3])(x)
