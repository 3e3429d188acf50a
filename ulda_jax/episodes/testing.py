"""Drawing the episodes of an evaluation. NumPy does it sooner than a sampler compiles."""

from typing import NamedTuple

import numpy as np


class Tasks(NamedTuple):
    """Rows of the scored images."""

    support: np.ndarray  # [episodes, ways, shots]
    query: np.ndarray  # [episodes, queries], in an order that says nothing of their classes
    labels: np.ndarray  # [episodes, queries]


def draw_tasks(
    labels: np.ndarray, shape: tuple[int, int, int, int], seed: int, dirichlet: float = 0.0
) -> Tasks:
    """`shape` is (episodes, ways, shots, queries a class)."""
    count, ways, shots, queries = shape
    drawn = draw_episodes(labels, ways, shots + queries, count, seed)
    support, query = drawn[..., :shots], drawn[..., shots:].reshape(count, -1)
    truth = np.tile(np.arange(ways).repeat(queries), (count, 1))
    random = np.random.default_rng([seed, 1])
    if dirichlet:
        shares = random.dirichlet([dirichlet] * ways, count)
        query, truth = _unbalanced(random, labels, support, _whole(shares, ways * queries))
    order = random.permuted(np.broadcast_to(np.arange(ways * queries), query.shape), axis=1)
    return Tasks(support, *(np.take_along_axis(x, order, axis=1) for x in (query, truth)))


def _whole(shares: np.ndarray, total: int) -> np.ndarray:
    """Counts that sum to `total`. The largest remainders are rounded up."""
    remainders, counts = np.modf(shares * total)
    ranks = (-remainders).argsort(axis=1).argsort(axis=1)
    return (counts + (ranks < total - counts.sum(axis=1, keepdims=True))).astype(int)


def _unbalanced(
    random: np.random.Generator, labels: np.ndarray, support: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A class that has too few images outside the support repeats them, and keeps its share."""
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    chosen = []
    for shots, count in zip(support.reshape(counts.size, -1), counts.ravel(), strict=True):
        own = members[labels[shots[0]]]
        rows = random.choice(own, min(len(own), count + len(shots)), replace=False)
        chosen.append(np.resize(rows[(rows[:, None] != shots).all(axis=1)], count))
    truth = np.tile(np.arange(counts.shape[1]), len(counts)).repeat(counts.ravel())
    query = np.concatenate(chosen).astype(np.int32)
    return query.reshape(len(counts), -1), truth.reshape(len(counts), -1)


def draw_episodes(
    labels: np.ndarray, ways: int, examples: int, count: int, seed: int
) -> np.ndarray:
    """Indices [count, ways, examples]."""
    random = np.random.default_rng(seed)
    sizes = np.bincount(labels)
    classes = _distinct(random, ways, np.full(count, len(sizes)))
    starts = np.cumsum(sizes) - sizes
    offsets = starts[classes, None] + _distinct(random, examples, sizes[classes])
    return np.argsort(labels, kind="stable").astype(np.int32)[offsets]


def _distinct(random: np.random.Generator, count: int, populations: np.ndarray) -> np.ndarray:
    """`episodes.distinct` for each of `populations`."""
    ranks = random.integers(np.add.outer(-np.arange(count), populations), dtype=np.int32)
    for removed in reversed(range(count - 1)):
        ranks[removed + 1 :] += ranks[removed + 1 :] >= ranks[removed]
    return np.moveaxis(ranks, 0, -1)
