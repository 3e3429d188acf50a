"""Choosing the images to label next: the centres of the groups that no label covers."""

from collections.abc import Iterable

import numpy as np
import scipy  # which loads `sparse` only when it is used
from jaxtyping import Bool, Float, Shaped

from ulda_jax._base.lengths import TINY, unit
from ulda_jax.propagation.auto import distil
from ulda_jax.propagation.graph import Graph, positions
from ulda_jax.propagation.linear import Features
from ulda_jax.propagation.spreading import diffuse, sources

Points = Float[np.ndarray, "points axes"]
ByNode = Float[np.ndarray, " nodes"]

_TRIALS = 8  # of greedy k-means++, for each centre
_ITERATIONS = 15
_FIRST_LABELS = 30  # which are planned together, in however many rounds they are asked for
_COPY = 1e-5  # a squared distance between directions


def next_rows(
    graph: Graph,
    features: Features,
    labels: Shaped[np.ndarray, "images ..."],
    budget: int,
    *,
    excluded: Iterable[int] = (),
    seed: int = 0,
) -> list[int]:
    """Choose the images most worth labelling next.

    This is k-means on positions smoothed over the graph, which draws each group together, so that
    a small group of its own gets a centre. The labelled images are centres that cannot move.
    From 30 labels on, an image counts for more the less sure they leave it. Until then, centres
    are found for all 30, and those that cover the most come first.

    Args:
        graph: From `neighbour_graph`.
        features: Of the images labelled so far, if any.
        labels: Their classes, or for tags a column each of 1, 0 and NaN for not answered.
        budget: How many to choose.
        excluded: Rows of the pool not to choose, such as those labelled or skipped. Nor are their
            near-duplicates chosen.
        seed: Decides where k-means starts.

    Returns:
        `budget` rows of the pool, unless only near-duplicates are left.

    >>> from ulda_jax.propagation import neighbour_graph
    >>> noise = np.random.default_rng(0).normal(0, 0.05, (110, 3))
    >>> pool = np.repeat(np.eye(3), [50, 50, 10], axis=0) + noise
    >>> rows = next_rows(neighbour_graph(pool), pool[:0], np.zeros(0, int), 3)
    >>> sorted(row // 50 for row in rows)
    [0, 1, 2]
    """
    random = np.random.default_rng([seed, len(labels)])
    excluded = list(excluded)
    points = unit(diffuse(graph, positions(graph)) if graph.neighbours > 2 else positions(graph))
    free = free_nodes(graph, features, excluded)
    covered = _nearest_gaps(points, unit(sources(graph, features).T @ points))
    lacking = _FIRST_LABELS - len(labels)
    weights = np.ones(len(points), np.float32) if lacking > 0 else doubt(graph, features, labels)
    count = min(max(budget, lacking), int(free.sum()))
    attempts = [
        _centres(points, weights, covered, count, random) for _ in range(3 if count <= 100 else 1)
    ]
    best = min(attempts, key=lambda x: weights @ np.minimum(_nearest_gaps(points, x), covered))
    nodes = []
    for centre in best:
        nodes.append(np.where(free, points @ centre, -np.inf).argmax())
        free[nodes[-1]] = False
    if count > budget:
        gaps, planned, nodes = _gaps(points, points[nodes]), nodes, []
        for _ in range(budget):
            next_ = np.minimum(gaps, covered[:, None]).sum(axis=0).argmin()
            covered, gaps = np.minimum(covered, gaps[:, next_]), np.delete(gaps, next_, axis=1)
            nodes.append(planned.pop(next_))
    picks = graph.rows[nodes].tolist()
    if len(picks) < budget:
        outside = np.setdiff1d(graph.duplicates, [*graph.rows, *graph.duplicates[excluded]])
        picks += random.permutation(outside)[: budget - len(picks)].tolist()
    return picks


def free_nodes(
    graph: Graph, features: Features, excluded: Iterable[int]
) -> Bool[np.ndarray, " nodes"]:
    """The nodes that stand for no `excluded` row, and are no copy of a labelled image."""
    free = ~np.isin(graph.rows, graph.duplicates[np.fromiter(excluded, int)])
    return free & (_nearest_gaps(unit(graph.coordinates), unit(graph.project(features))) > _COPY)


def _gaps(points: Points, others: Float[np.ndarray, "others axes"]) -> np.ndarray:
    """Squared distances. Not every point has unit length: one at the pool's mean has none."""
    lengths = np.square(points).sum(axis=1)[:, None] + np.square(others).sum(axis=1)
    return (lengths - 2 * points @ others.T).clip(0)


def _nearest_gaps(points: Points, others: Float[np.ndarray, "others axes"]) -> np.ndarray:
    least = np.full(len(points), 4.0, np.float32)
    for start in range(0, len(others), 512):
        least = np.minimum(least, _gaps(points, others[start : start + 512]).min(axis=1))
    return least


def doubt(graph: Graph, features: Features, labels: np.ndarray) -> ByNode:
    """From 1 for the node whose two likeliest classes are closest, by rank down to 0."""
    entries, margins = sources(graph, features), []
    for column in np.atleast_2d(np.asarray(labels).T):
        answered = np.flatnonzero(column == column)  # all but NaN
        classes, indices = np.unique(column[answered], return_inverse=True)
        if len(classes) > 1:
            targets = np.eye(len(classes), dtype=np.float32)[indices]
            linear = distil(graph, diffuse(graph, entries[:, answered] @ targets))
            logits = graph.coordinates @ linear.weights + linear.bias
            second, first = np.partition(logits, -2, axis=1)[:, -2:].T
            margins.append(first - second)
    if not margins:
        return np.ones(len(graph.rows), np.float32)
    return 1 - np.min(margins, axis=0).argsort().argsort().astype(np.float32) / len(graph.rows)


def _centres(
    points: Points, weights: ByNode, covered: ByNode, count: int, random: np.random.Generator
) -> Float[np.ndarray, "centres axes"]:
    """Weighted k-means, beside fixed centres that lie `covered` from each point."""
    nearest, starts = covered, []
    for _ in range(count):
        chances = (weights * nearest).astype(np.float64) + TINY
        trials = random.choice(len(points), _TRIALS, p=chances / chances.sum())
        outcomes = np.minimum(_gaps(points, points[trials]), nearest[:, None])
        best = (weights @ outcomes).argmin()
        starts.append(trials[best])
        nearest = outcomes[:, best]
    centres = points[starts]
    for _ in range(_ITERATIONS if count else 0):
        gaps = _gaps(points, centres)
        pull = weights * (gaps.min(axis=1) < covered)
        members = scipy.sparse.csr_array(
            (pull, (gaps.argmin(axis=1), np.arange(len(points)))), (count, len(points))
        )
        centres = unit(members @ points + 1e-4 * centres)  # one with no members stays
    return centres
