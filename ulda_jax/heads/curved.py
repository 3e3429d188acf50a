"""Prototypes in hyperbolic and kernel spaces."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ulda_jax._base.types import Head, Logits, Query, Support, Targets, Tree
from ulda_jax.geometry import kernels, means, spaces
from ulda_jax.geometry.vectors import TINY, dot, matmul, squared_distances
from ulda_jax.heads.nearest_mean import class_weights

_FURTHEST = 4.0  # radii of curvature from the origin; float32 is unreliable much further out


def _lift(space: spaces.Space, features: Array) -> Array:
    """Scaled so that both hyperbolic heads become `prototypes` as the curvature vanishes."""
    v = features / features.shape[-1] ** 0.5
    reach = jnp.sqrt(space.curvature * dot(v, v) + TINY)
    return space.lift(v / jnp.maximum(reach / _FURTHEST, 1.0))


def poincare(curvature: float = 1.0) -> Head:
    """Classify by the nearest class centroid in the Poincaré ball, which suits hierarchies.

    Args:
        curvature: Minus the space's curvature. Near 0 this head becomes `prototypes`.

    Returns:
        A `Head` whose logits are minus the squared geodesic distances.
    """
    ball = spaces.poincare(curvature)

    def fit(features: Support, targets: Targets) -> Tree:
        points = _lift(ball, features)
        return jax.lax.map(lambda w: means.frechet_mean(ball, points, w, steps=4), targets.T)

    def score(centroids: Tree, features: Query) -> Logits:
        return -(ball.distance(_lift(ball, features)[:, None], centroids[None]) ** 2)

    return Head(fit, score)


def lorentz(curvature: float = 1.0) -> Head:
    """Classify by the nearest Lorentzian centroid, which unlike `poincare` has a closed form.

    Args:
        curvature: Minus the space's curvature. Near 0 this head becomes `prototypes`.

    Returns:
        A `Head` whose logits are minus the squared Lorentzian distances.
    """
    sheet = spaces.lorentz(curvature)

    def fit(features: Support, targets: Targets) -> Tree:
        points = _lift(sheet, features)
        return jax.vmap(lambda w: means.lorentzian_centroid(points, w, curvature))(targets.T)

    def score(centroids: Tree, features: Query) -> Logits:
        points = _lift(sheet, features)
        time = points[:, :1] - centroids[:, :1].T
        return time * time - squared_distances(points[:, 1:], centroids[:, 1:])

    return Head(fit, score)


def kernel() -> Head:
    """Classify by the nearest kernel mean, which keeps the shape of a class.

    The kernel's width is the mean squared distance within the support.

    Returns:
        A `Head` whose logits are minus the squared MMD between the query and each class.
    """

    def fit(features: Support, targets: Targets) -> Tree:
        weights, shares = class_weights(targets), targets.sum(axis=1) / targets.sum()
        width = matmul(shares, matmul(squared_distances(features, features), shares)) + 1e-6
        mean = kernels.KernelMean(features, weights.T, width)
        return mean, jnp.sum(mean(features) * weights.T, axis=0)

    def score(fitted: Tree, features: Query) -> Logits:
        mean, squared_norms = fitted
        return 2 * mean(features) - squared_norms - 1

    return Head(fit, score)
