"""The graph that links each image to those most like it."""

from typing import NamedTuple

import numpy as np
import scipy  # which loads `sparse` only when it is used
from jaxtyping import Float, Int

from ulda_jax._base.errors import UldaError
from ulda_jax._base.lengths import TINY, unit
from ulda_jax.propagation.axes import principal_axes
from ulda_jax.propagation.duplicates import Rows, duplicate_groups
from ulda_jax.propagation.linear import Features, Linear, Scales

_AXES = 128  # principal axes kept, in which a classifier is distilled
_LINKING_AXES = 64  # the first of them, in which neighbours are found
_FALL_OFF = 4.0  # the furthest neighbour's link is exp(-4) of an identical image's
_ROWS_PER_BLOCK = 512


class Graph(NamedTuple):
    """The links between a pool's distinct images. Get one from `neighbour_graph`.

    Attributes:
        duplicates: For each row of the pool, the first row of its copies and near-duplicates.
        rows: Those of the pool that are nodes.
        centre: The nodes' mean direction.
        axes: Their principal axes.
        coordinates: Each node on those axes.
        stretch: The factor on each of the first axes, in which neighbours are found.
        neighbours: How many each node chose.
        links: `[nodes, nodes]`: symmetric weights, scaled by the degrees of both ends.
        scales: What each feature was multiplied by, once the mean was taken away.
    """

    duplicates: Int[np.ndarray, " images"]
    rows: Int[np.ndarray, " nodes"]
    centre: Float[np.ndarray, " features"]
    axes: Float[np.ndarray, "features axes"]
    coordinates: Float[np.ndarray, "nodes axes"]
    stretch: Float[np.ndarray, " linking_axes"]
    neighbours: int
    links: "scipy.sparse.csr_array"
    scales: Scales = 1.0

    @property
    def pool_size(self) -> int:
        """How many rows the pool has, be they nodes or not."""
        return len(self.duplicates)

    def project(self, features: Features) -> Float[np.ndarray, "images axes"]:
        """Put any images on the graph's axes.

        Args:
            features: The images'.

        Returns:
            What `coordinates` are for the nodes.
        """
        return (unit(np.asarray(features, np.float32)) - self.centre) * self.scales @ self.axes

    def lift(self, linear: Linear) -> Linear:
        """Turn a classifier of coordinates into one of features.

        Args:
            linear: Of what `project` gives.

        Returns:
            The same classifier, for `score`.
        """
        weights = ((self.axes @ linear.weights).T * self.scales).T
        return Linear(weights, linear.bias - self.centre @ weights)


def neighbour_graph(
    pool: Features,
    *,
    duplicates: Rows | None = None,
    neighbours: int = 20,
    most_nodes: int = 5000,
    scales: Scales = 1.0,
) -> Graph:
    """Link each distinct image of an unlabelled pool to those most like it.

    Args:
        pool: The images' features. It may be a memory map.
        duplicates: From `duplicate_groups(pool)`, which is called if they are not given. Only the
            first row of a group can be a node. With `np.arange(len(pool))`, every row can.
        neighbours: How many each node is linked to, or fewer in a small pool.
        most_nodes: More groups than this are represented by a fixed random sample of them. Time
            grows with the square of the nodes, and memory linearly.
        scales: How much each feature counts, here and in `fit_auto` with this graph.

    Returns:
        The graph that `spread_labels`, `fit_auto` and `next_rows` take.

    >>> graph = neighbour_graph(np.random.default_rng(0).normal(size=(300, 8)), most_nodes=100)
    >>> graph.links.shape
    (100, 100)
    """
    if min(len(pool), neighbours, most_nodes) < 1:
        raise UldaError("A graph needs 1 or more images, neighbours and nodes.")
    duplicates = duplicate_groups(pool) if duplicates is None else np.asarray(duplicates)
    if duplicates.shape != (len(pool),):
        raise UldaError(f"The pool has {len(pool)} rows, but `duplicates` has {len(duplicates)}.")
    order = np.random.default_rng(0).permutation(len(pool))
    rows = np.sort(order[duplicates[order] == order][:most_nodes])
    directions = unit(np.asarray(pool[rows], np.float32))
    if not np.isfinite(directions).all():
        raise UldaError("The pool has features that are not finite.")
    centre = directions.mean(axis=0)
    directions -= centre
    directions *= scales
    axes = principal_axes(directions, _AXES)
    coordinates = directions @ axes
    # Half-way to whitening: no one axis decides who is near, and noise is not blown up.
    stretch = (coordinates[:, :_LINKING_AXES].var(axis=0) + TINY) ** -0.25
    neighbours = min(neighbours, int(len(rows) ** 0.5))
    graph = Graph(duplicates, rows, centre, axes, coordinates, stretch, neighbours, None, scales)
    links = nearest_nodes(graph, positions(graph), neighbours + 1)
    links -= scipy.sparse.diags_array(links.diagonal())
    links += links.T
    scaling = scipy.sparse.diags_array((links.sum(axis=1) + TINY) ** -0.5)
    return graph._replace(links=(scaling @ links @ scaling).tocsr())


def positions(graph: Graph, features: Features | None = None) -> Float[np.ndarray, "images axes"]:
    """Unit vectors whose cosines say who is near: of any `features`, or else of the nodes."""
    coordinates = graph.coordinates if features is None else graph.project(features)
    return unit(coordinates[:, : len(graph.stretch)] * graph.stretch)


def nearest_nodes(
    graph: Graph, places: Float[np.ndarray, "images axes"], count: int
) -> "scipy.sparse.csr_array":
    """[images, nodes]: the weights of the links from each of `places` to its nearest nodes."""
    nodes, count = positions(graph), min(count, len(graph.rows))
    nearest = np.empty((len(places), count), np.int32)
    gaps = np.empty(nearest.shape, np.float32)
    for start in range(0, len(places), _ROWS_PER_BLOCK):
        block = slice(start, start + _ROWS_PER_BLOCK)
        all_gaps = 1 - places[block] @ nodes.T
        nearest[block] = np.argpartition(all_gaps, count - 1, axis=1)[:, :count]
        gaps[block] = np.take_along_axis(all_gaps, nearest[block], axis=1).clip(0)
    # Each image sets its own scale, so sparse regions are linked as firmly as dense ones.
    weights = np.exp(-_FALL_OFF * gaps / (gaps.max(axis=1, keepdims=True) + 1e-6))
    starts = np.arange(len(places) + 1) * count
    return scipy.sparse.csr_array(
        (weights.ravel(), nearest.ravel(), starts), (len(places), len(nodes))
    )
