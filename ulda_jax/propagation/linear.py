"""A linear classifier of single images, by ridge regression."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from ulda_jax._base.lengths import TINY, unit

Features = Float[np.ndarray, "images features"]
Targets = Float[np.ndarray, "images ways"]
Scales = Float[np.ndarray, " features"] | float


class Linear(NamedTuple):
    """A classifier of features' directions, which `score` applies."""

    weights: Float[np.ndarray, "features ways"]
    bias: Float[np.ndarray, " ways"]


def score(linear: Linear, features: Float[Any, "images features"]) -> Float[Any, "images ways"]:
    """Classify images, each from its own direction alone. It works in NumPy and under `jax.jit`.

    Args:
        linear: From `fit_linear` or `fit_auto`.
        features: Of any images.

    Returns:
        Each image's logits.

    >>> score(Linear(np.eye(2), np.zeros(2)), np.array([[3.0, 4.0]])).round(2)
    array([[0.6, 0.8]])
    """
    return unit(features) @ linear.weights + linear.bias


def fit_linear(
    features: Features, targets: Targets, *, penalty: float = 0.3, scales: Scales = 1.0
) -> Linear:
    """Regress `targets` on the features' directions, giving each class the same total weight.

    Args:
        features: Of labelled images, or of a graph's nodes to distil `spread_labels`.
        targets: A row is one-hot, or shares that sum to one, or all zero to be ignored.
        penalty: On the squared weights, relative to one image's squared distance from the mean.
        scales: How much each feature counts.

    Returns:
        The classifier, for `score`.

    >>> linear = fit_linear(np.array([[1.0, 0.0], [0.0, 1.0]]), np.eye(2))
    >>> score(linear, np.array([[5.0, 1.0], [1.0, 2.0]])).argmax(axis=1)
    array([0, 1])
    """
    weights, bias = ridge(unit(np.asarray(features, np.float32)) * scales, targets, penalty)
    return Linear((weights.T * scales).T, bias)


def ridge(points: Features, targets: Targets, penalty: float) -> Linear:
    """`fit_linear` on points as they are."""
    targets = np.asarray(targets, np.float32)
    shares = (targets / (targets.sum(axis=0) + TINY)).sum(axis=1)
    shares /= shares.sum()
    centre, typical = shares @ points, shares @ targets
    root = np.sqrt(shares)[:, None]
    inputs, outputs = root * (points - centre), root * (targets - typical)
    wide = len(inputs) < inputs.shape[1]
    gram = (inputs @ inputs.T if wide else inputs.T @ inputs).astype(np.float64)
    gram[np.diag_indices_from(gram)] += penalty * gram.trace() / np.count_nonzero(shares) + TINY
    solved = np.linalg.solve(gram, outputs if wide else inputs.T @ outputs).astype(np.float32)
    weights = inputs.T @ solved if wide else solved
    return Linear(weights, typical - centre @ weights)
