"""TypiClust (Hacohen et al., 2022)."""

import numpy as np

from ulda_jax._base.lengths import unit
from ulda_jax.geometry.clustering import kmeans
from ulda_jax.selection.rounds import Choice, Round, candidates

_NEIGHBOURS = 20
_SMALLEST_CLUSTER = 5


def typiclust(round_: Round) -> Choice:
    """Choose the most typical image of each large cluster that no label covers.

    Args:
        round_: The pool, and the labels so far.

    Returns:
        Up to `budget` rows of the pool.
    """
    graph, free = round_.graph, candidates(round_)
    points, labelled = unit(graph.coordinates), unit(graph.project(round_.features))
    count = min(len(labelled) + round_.budget, len(points))
    centres, assigned = kmeans(points, count, round_.seed)
    nearest = (np.square(centres).sum(axis=1) - 2 * labelled @ centres.T).argmin(axis=1)
    sizes, covered = (np.bincount(x, minlength=count) for x in (assigned, nearest))
    # A few outliers together are no class, unless clusters are that small in general.
    tiny = sizes < min(_SMALLEST_CLUSTER, np.median(sizes) / 2)
    order = np.lexsort((-sizes, covered, tiny))
    picks = []
    for cluster in order[np.isin(order, assigned[free])][: round_.budget]:
        members = np.flatnonzero(assigned == cluster)
        picks.append(members[np.where(free[members], _isolation(points[members]), np.inf).argmin()])
    return Choice(graph.rows[picks].tolist())


def _isolation(points: np.ndarray) -> np.ndarray:
    """The mean distance to the nearest neighbours: the inverse of typicality."""
    gaps = np.sqrt(np.maximum(2 - 2 * points @ points.T, 0))  # the points have unit length
    nearest = min(_NEIGHBOURS, len(points) - 1)
    return np.partition(gaps, nearest, axis=1)[:, : nearest + 1].mean(axis=1)
