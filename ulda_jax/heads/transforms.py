"""Centring and the power transform, in front of any head."""

from typing import overload

import jax.numpy as jnp
from jaxtyping import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Head, Logits, Query, Support, Targets, TransductiveHead, Tree
from ulda_jax.geometry.means import euclidean_mean
from ulda_jax.geometry.vectors import unit


def power_transform(features: Array, power: float) -> Array:
    """Hu et al.'s, which makes skewed features more Gaussian. Negative ones keep their sign."""
    if power == 1:
        return unit(features)
    return unit(jnp.where(features < 0, -1, 1) * (jnp.abs(features) + 1e-6) ** power)


@overload
def transformed(head: Head, power: float = ..., centre: bool = ...) -> Head: ...
@overload
def transformed(
    head: TransductiveHead, power: float = ..., centre: bool = ...
) -> TransductiveHead: ...
def transformed(
    head: Head | TransductiveHead, power: float = 0.5, centre: bool = True
) -> Head | TransductiveHead:
    """Give a head features that are raised to a power, centred, and scaled to unit length.

    Args:
        head: Of either kind.
        power: 1 leaves out the power transform.
        centre: Whether to subtract a mean direction: that of the support for an inductive head, and
            that of support and queries together for a transductive one.

    Returns:
        A head of the same kind.
    """
    if power <= 0:
        raise UldaError(f"The power must be above 0, not {power}.")

    def mean_of(features: Array, weights: Array) -> Array:
        return centre * euclidean_mean(power_transform(features, power), weights)

    def prepared(features: Array, mean: Array) -> Array:
        return unit(power_transform(features, power) - mean)

    if isinstance(head, TransductiveHead):

        def classify(support: Support, targets: Targets, query: Query) -> Logits:
            weights = jnp.concatenate([targets.sum(axis=1), jnp.ones(len(query))])
            mean = mean_of(jnp.concatenate([support, query]), weights)
            return head(prepared(support, mean), targets, prepared(query, mean))

        return TransductiveHead(classify)

    def fit(features: Support, targets: Targets) -> Tree:
        mean = mean_of(features, targets.sum(axis=1))
        return mean, head.fit(prepared(features, mean), targets)

    def score(fitted: Tree, features: Query) -> Logits:
        return head.score(fitted[1], prepared(features, fitted[0]))

    return Head(fit, score)
