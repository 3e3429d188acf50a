"""Telling that an image is of none of the classes.

Each class gets a linear detector, and an image's likeness is the highest of their outputs. So the
test is a few arrays, and is exported with the classifier.
"""

from typing import NamedTuple

import numpy as np

from ulda_jax._base.lengths import TINY, unit
from ulda_jax.propagation.class_extents import least_cosines
from ulda_jax.propagation.graph import Graph
from ulda_jax.propagation.linear import Features, Linear
from ulda_jax.propagation.spreading import diffuse, sources

_SMALLEST_GRAPH = 100
_REACHED, _MEMBER = 0.15, 0.6  # of the mass at a class's typical node
_PENALTY = 0.002  # of the nodes' total variance
_MEAN_WEIGHT = 3.0  # of the likeness to a class's mean, beside the regression
_FLAGGED_SHARE = 0.08  # of the nodes that the labels reach


class Detectors(NamedTuple):
    """A test for images of no known class. Get one from `fit_detectors`.

    An image is unknown if `max(unit(features) @ directions.T + offsets) < threshold`.

    Attributes:
        directions: A row for each class.
        threshold: The least likeness of a known image.
        offsets: One for each class.
    """

    directions: Features
    threshold: np.float32
    offsets: np.ndarray


def fit_detectors(features: Features, labels: np.ndarray, graph: Graph | None = None) -> Detectors:
    """Learn what each class looks like, as against everything else.

    A few labels say little of a class's extent, but the unlabelled images do. Each detector is
    fitted to be 1 where its class's labels spread to on the graph, and 0 elsewhere, which takes
    in any cluster that no label reaches.

    Args:
        features: Of the labelled images.
        labels: Their classes, numbered from 0 with none missing.
        graph: Of the unlabelled images. Without one, or with a small one, a detector is the
            cosine with its class's mean.

    Returns:
        The detectors, set to let about nine in ten images of the known classes pass.
    """
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    features = np.asarray(features, np.float32)
    if graph is None or len(graph.rows) < _SMALLEST_GRAPH:
        least = least_cosines(features, labels).astype(np.float32)
        threshold = np.median(least)
        return Detectors(unit(targets.T @ unit(features)), threshold, threshold - least)
    mass = diffuse(graph, sources(graph, features) @ targets)
    mass /= mass.sum(axis=0)
    reach, own = mass / np.square(mass).sum(axis=0), mass / (mass.sum(axis=1, keepdims=True) + TINY)
    members = np.minimum(reach / _MEMBER, 1) * np.square(own)
    points, shares = graph.coordinates, members / members.sum(axis=0)
    gram = points.T @ points
    gram[np.diag_indices_from(gram)] += _PENALTY * gram.trace()
    weights, bias = np.linalg.solve(gram, points.T @ members), members.mean(axis=0)
    typical = (shares * (points @ weights + bias)).sum(axis=0)
    weights, bias = graph.lift(Linear(weights / typical, bias / typical))
    # An image from another field lies off the graph's axes, but is far from every class's mean.
    nodes = points @ graph.axes.T / graph.scales + graph.centre
    means = nodes.T @ shares
    weights = weights + _MEAN_WEIGHT * means / (np.square(means).sum(axis=0) + TINY)
    likeness = (nodes @ weights + bias).max(axis=1)
    known = np.square(np.minimum(reach.max(axis=1) / _REACHED, 1))
    order = np.argsort(likeness)
    rank = np.searchsorted(np.cumsum(known[order]), _FLAGGED_SHARE * known.sum())
    threshold = np.float32(likeness[order[rank]])
    return Detectors(np.asarray(weights.T, np.float32), threshold, np.asarray(bias, np.float32))
