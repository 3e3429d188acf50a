"""The classifiers that the paper's tables put on a frozen embedding."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from ulda_jax._base.collectives import varying_alike
from ulda_jax._base.types import Head, Logits, Query, Support, Targets, Tree
from ulda_jax.geometry.vectors import matmul, squared_distances, unit

_FAR = 1e30


def knn() -> Head:
    """Classify by a vote among the nearest support images.

    There are as many voters as the smallest class has images, and the nearest breaks ties.

    Returns:
        An inductive `Head`.
    """

    def score(fitted: Tree, features: Query) -> Logits:
        support, targets = fitted
        distances = jnp.where(targets.any(axis=1), squared_distances(features, support), _FAR)
        rank = jnp.argsort(jnp.argsort(distances, axis=1), axis=1)
        k = jnp.maximum(targets.sum(axis=0).min(), 1)
        return matmul((rank < k) * (1 + 0.5 ** (rank + 2)), targets) / k

    return Head(lambda features, targets: (features, targets), score)


def _descend(
    loss: Callable[[Tree, Array], Array], start: Tree, features: Array, steps: int, rate: float
) -> Tree:
    # Under shard_map, the gradient of a start that all devices share would be their sum.
    start = jax.tree.map(lambda x: varying_alike(x, features)[0], start)
    optimizer = optax.sgd(rate, momentum=0.9)

    def update(state: Tree, key: Array) -> tuple[Tree, None]:
        params, moments = state
        updates, moments = optimizer.update(jax.grad(loss)(params, key), moments)
        return (optax.apply_updates(params, updates), moments), None

    keys = jax.random.split(jax.random.key(0), steps)
    return jax.lax.scan(update, (start, optimizer.init(start)), keys)[0][0]


def _mean_cross_entropy(logits: Array, targets: Array) -> Array:
    return optax.softmax_cross_entropy(logits, targets).sum() / targets.sum()


def linear(cost: float = 10.0, steps: int = 150) -> Head:
    """Classify by logistic regression on unit features, with no intercept.

    Args:
        cost: scikit-learn's C: the inverse of the penalty on the weights.
        steps: Of gradient descent.

    Returns:
        An inductive `Head`.
    """

    def fit(features: Support, targets: Targets) -> Tree:
        def loss(weights: Array, _: Array) -> Array:
            penalty = jnp.sum(weights**2) / (2 * cost * targets.sum())
            return _mean_cross_entropy(matmul(unit(features), weights), targets) + penalty

        start = jnp.zeros((features.shape[1], targets.shape[1]))
        return _descend(loss, start, features, steps, 3.0)

    return Head(fit, lambda weights, features: matmul(unit(features), weights))


def mlp(width: int = 128, dropout: float = 0.3, steps: int = 100) -> Head:
    """Classify by a network with one tanh hidden layer, on unit features.

    Args:
        width: Of the hidden layer.
        dropout: The share of it that is dropped in each step.
        steps: Of gradient descent.

    Returns:
        An inductive `Head`.
    """

    def hidden(weights: Tree, features: Array) -> Array:
        return jnp.tanh(matmul(unit(features), weights[0]))

    def fit(features: Support, targets: Targets) -> Tree:
        def loss(weights: Tree, key: Array) -> Array:
            # One mask for all rows, so that padding and order do not change the fit.
            kept = jax.random.bernoulli(key, 1 - dropout, (width,)) / (1 - dropout)
            return _mean_cross_entropy(
                matmul(hidden(weights, features) * kept, weights[1]), targets
            )

        first = jax.random.normal(jax.random.key(0), (features.shape[1], width))
        return _descend(loss, (first, jnp.zeros((width, targets.shape[1]))), features, steps, 0.05)

    return Head(fit, lambda weights, features: matmul(hidden(weights, features), weights[1]))


def cluster_matching(centres: np.ndarray) -> Head:
    """Classify through clusters of the unlabelled images, on whose labels the support votes.

    A query takes the label of the nearest cluster that has one.

    Args:
        centres: `[clusters, features]`, as k-means gives them.

    Returns:
        An inductive `Head`.
    """

    def fit(features: Support, targets: Targets) -> Tree:
        cluster = squared_distances(features, jnp.asarray(centres)).argmin(axis=1)
        return jnp.zeros((len(centres), targets.shape[1])).at[cluster].add(targets)

    def score(votes: Tree, features: Query) -> Logits:
        distances = squared_distances(features, jnp.asarray(centres))
        return votes[jnp.where(votes.any(axis=1), distances, _FAR).argmin(axis=1)]

    return Head(fit, score)
