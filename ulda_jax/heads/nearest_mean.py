"""Nearest class mean."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from ulda_jax._base.types import Head, Logits, Query, Support, Targets
from ulda_jax.geometry.vectors import TINY, matmul, squared_distances, unit

Prototypes = Float[Array, "ways features"]


def class_weights(targets: Targets) -> Float[Array, "ways support"]:
    """Each class's weights on the support set. They sum to one."""
    return (targets / jnp.maximum(targets.sum(axis=0), TINY)).T


def class_means(features: Support, targets: Targets) -> Prototypes:
    return matmul(class_weights(targets), features)


def prototypes() -> Head:
    """ProtoNets: classify by the nearest class mean.

    Returns:
        A `Head` whose logits are minus the squared distances, over the number of features.
    """

    def score(means: Prototypes, features: Query) -> Logits:
        return -squared_distances(features, means) / features.shape[1]

    return Head(class_means, score)


def cosine() -> Head:
    """Classify by the nearest class direction, whatever the lengths of the features.

    Returns:
        A `Head` whose logits are the cosines with the mean direction of each class.
    """

    def fit(features: Support, targets: Targets) -> Prototypes:
        return unit(class_means(unit(features), targets))

    def score(directions: Prototypes, features: Query) -> Logits:
        return matmul(unit(features), directions.T)

    return Head(fit, score)


def normalised() -> Head:
    """Classify by direction, and let a query's length say how sure it is.

    Returns:
        A `Head` whose logits are the cosines with the class means, times the query's length.
    """

    def fit(features: Support, targets: Targets) -> Prototypes:
        return unit(class_means(features, targets))

    def score(directions: Prototypes, features: Query) -> Logits:
        return matmul(features, directions.T)

    return Head(fit, score)
