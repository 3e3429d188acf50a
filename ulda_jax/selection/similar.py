"""Searching a whole pool for more images of one kind."""

from collections.abc import Iterable

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax._base.lengths import TINY, unit
from ulda_jax.propagation.duplicates import Rows
from ulda_jax.propagation.graph import Graph
from ulda_jax.propagation.linear import Features

_SHARPNESS, _PENALTY = 2.0, 0.2  # of the kernel regression
_MOST_PRESUMED, _PRESUMED_PENALTY = 200, 3.0  # of the pool's images that are taken for others
_OWN_WEIGHT = 0.1  # of the likeness to the examples themselves, beside that to their class
_MOST_ANSWERS = 500  # of each sort; those nearest to the examples are kept
_ROWS_AT_A_TIME = 4096


def more_like(
    pool: Features,
    graph: Graph,
    examples: Features,
    budget: int,
    *,
    members: Features | None = None,
    others: Features | None = None,
    duplicates: Rows | None = None,
    excluded: Iterable[int] = (),
) -> list[int]:
    """Find the images most like some examples, learning from the answers so far.

    It is a kernel regression of 1 for the examples and members, and 0 for the others. So a
    look-alike that was answered pushes its like down the list. A sample of the pool counts weakly
    as others too, which sets what is rare before what is common.

    Args:
        pool: The features of all the images to search. It may be a memory map.
        graph: Of the pool or a sample of it. Its axes say what is near.
        examples: The features of one or more images of the kind sought.
        budget: How many to find.
        members: The features of further images known to be of that kind.
        others: Of images known not to be.
        duplicates: From `propagation.duplicate_groups(pool)`, if the graph is of a sample.
        excluded: Rows not to give, such as those labelled. Nor are their near-duplicates given.

    Returns:
        Up to `budget` rows of the pool, the likeliest first. No two are near-duplicates.

    >>> from ulda_jax.propagation import neighbour_graph
    >>> noise = np.random.default_rng(0).normal(0, 0.1, (104, 16))
    >>> pool = np.repeat(np.eye(3, 16), [50, 50, 4], axis=0) + noise
    >>> sorted(more_like(pool, neighbour_graph(pool), pool[[100]], 3, excluded=[100]))
    [101, 102, 103]
    """
    if not len(examples):
        raise UldaError("A search needs 1 or more examples.")
    # Half-way to whitening, as in the graph, but on all its axes: a rare kind shows on the last.
    stretch = (graph.coordinates.var(axis=0) + TINY) ** -0.25

    def place(features: Features) -> Features:
        return unit(graph.project(features) * stretch)

    def nearest(features: Features | None) -> Features:
        places = place(examples[:0] if features is None else features)
        return places[np.argsort(-places @ sought.mean(axis=0), kind="stable")[:_MOST_ANSWERS]]

    sought = place(examples[:_MOST_ANSWERS])
    right, wrong = np.concatenate([sought, nearest(members)]), nearest(others)
    nodes = np.random.default_rng(0).permutation(len(graph.rows))
    presumed = unit(graph.coordinates[nodes[: min(len(nodes) // 5, _MOST_PRESUMED)]] * stretch)
    known = np.concatenate([right, wrong, presumed])
    penalties = np.repeat([_PENALTY, _PRESUMED_PENALTY], [len(right) + len(wrong), len(presumed)])
    kernel = np.exp(_SHARPNESS * (known @ known.T - 1)) + np.diag(penalties)
    weights = np.linalg.solve(kernel, np.arange(len(known)) < len(right)).astype(np.float32)
    weights[: len(sought)] += _OWN_WEIGHT / len(sought)
    scores = np.empty(len(pool), np.float32)
    for start in range(0, len(pool), _ROWS_AT_A_TIME):
        some = slice(start, start + _ROWS_AT_A_TIME)
        scores[some] = np.exp(_SHARPNESS * (place(pool[some]) @ known.T - 1)) @ weights
    return best_distinct(
        scores, graph.duplicates if duplicates is None else duplicates, budget, excluded
    )


def best_distinct(
    scores: np.ndarray, duplicates: Rows, budget: int, excluded: Iterable[int] = ()
) -> list[int]:
    """Take the rows that score highest, counting near-duplicates once.

    Args:
        scores: One for each row of a pool.
        duplicates: From `propagation.duplicate_groups`.
        budget: How many to take.
        excluded: Rows not to give. Nor are their near-duplicates given.

    Returns:
        Up to `budget` rows, the best first.
    """
    if len(duplicates) != len(scores):
        raise UldaError(f"The pool has {len(scores)} rows, but `duplicates` has {len(duplicates)}.")
    rows = np.argsort(-scores, kind="stable")
    rows = rows[~np.isin(duplicates[rows], duplicates[np.fromiter(excluded, int)])]
    return rows[np.sort(np.unique(duplicates[rows], return_index=True)[1])][:budget].tolist()
