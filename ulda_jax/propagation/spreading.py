"""Label propagation (Zhou et al., 2004)."""

import numpy as np
import scipy  # which loads `sparse` only when it is used
from jaxtyping import Float

from ulda_jax.propagation.graph import Graph, nearest_nodes, positions
from ulda_jax.propagation.linear import TINY, Features, Targets

_REACH = 0.9  # the share of a node's value that it passes on at each step
_STEPS = 20

NodeValues = Float[np.ndarray, "nodes ways"]


def spread_labels(graph: Graph, features: Features, targets: Targets) -> NodeValues:
    """Carry a few labels along the graph's links to the unlabelled images.

    Args:
        graph: From `neighbour_graph`.
        features: Of the labelled images, which need not be in the graph's pool.
        targets: One-hot.

    Returns:
        Each node's share in each class, or zeros where no label reaches.

    >>> from ulda_jax.propagation import neighbour_graph
    >>> pool = np.repeat(np.eye(2), 50, axis=0) + np.random.default_rng(0).normal(0, 0.02, (100, 2))
    >>> shares = spread_labels(neighbour_graph(pool), pool[[0, 99]], np.eye(2))
    >>> shares.sum(axis=0).round()
    array([50., 50.], dtype=float32)
    """
    return class_shares(diffuse(graph, sources(graph, features) @ np.asarray(targets, np.float32)))


def sources(graph: Graph, features: Features) -> "scipy.sparse.csc_array":
    """[nodes, images]: where each image's label enters the graph. A column sums to one."""
    weights = nearest_nodes(graph, positions(graph, features), graph.neighbours + 1)
    return (scipy.sparse.diags_array(1 / weights.sum(axis=1)) @ weights).T.tocsc()


def diffuse(graph: Graph, start: NodeValues) -> NodeValues:
    """The first terms of `(I − reach · links)⁻¹ start`. It is linear in `start`."""
    values = start
    for _ in range(_STEPS):
        values = start + _REACH * (graph.links @ values)
    return values


def class_shares(mass: NodeValues) -> NodeValues:
    """Every class has the same mass in all, however many labels it has."""
    mass = mass / (mass.sum(axis=0) + TINY)
    return mass / (mass.sum(axis=1, keepdims=True) + TINY)
