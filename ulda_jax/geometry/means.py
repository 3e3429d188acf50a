"""Weighted means of `points[N,D]`. The `weights[N]` need not sum to one.

The focal point's weights follow public code for Cao et al.'s survey of learning on small data, and
have not been checked against the paper that defines it.
"""

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax.geometry.spaces import Space, minkowski, on_hyperboloid, squared_lorentzian_distance
from ulda_jax.geometry.vectors import TINY, matmul


def _shares(weights: Array) -> Array:
    return weights / jnp.maximum(weights.sum(), TINY)


def euclidean_mean(points: Array, weights: Array) -> Array:
    """Find the centre of some points in flat space.

    Args:
        points: `[N,D]`.
        weights: `[N]`. They need not sum to one.

    Returns:
        Their weighted mean, `[D]`.
    """
    return matmul(_shares(weights), points)


def frechet_mean(space: Space, points: Array, weights: Array, steps: int = 20) -> Array:
    """Find the centre of some points in any space, by Riemannian gradient descent.

    In the Poincaré ball this is the Poincaré centroid.

    Args:
        space: Where the points lie.
        points: `[N,D]`.
        weights: `[N]`. They need not sum to one.
        steps: Of descent.

    Returns:
        The point of least weighted squared distance.
    """

    def descend(mean: Array, _: None) -> tuple[Array, None]:
        downhill = euclidean_mean(space.log(mean, points), weights)
        # The Hessian lies between 1 and the mean of θ·coth θ. A fixed rate overshoots when far out.
        angles = jax.lax.stop_gradient(space.curvature**0.5 * space.distance(mean, points)) + 1e-3
        steepest = jnp.maximum(euclidean_mean(angles / jnp.tanh(angles), weights), 1.0)
        return space.exp(mean, 2 / (1 + steepest) * downhill), None

    return jax.lax.scan(descend, points[weights.argmax()], length=steps)[0]


def lorentzian_centroid(points: Array, weights: Array, curvature: float = 1.0) -> Array:
    """Find the centre of some points on the hyperboloid, in closed form.

    Args:
        points: `[N,D]`.
        weights: `[N]`. They need not sum to one.
        curvature: Minus the space's curvature.

    Returns:
        The point of least weighted squared Lorentzian distance.
    """
    total = euclidean_mean(points, weights)
    # At least 1 in exact arithmetic; far from the origin, rounding can take it below.
    modulus = jnp.sqrt(jnp.maximum(-curvature * minkowski(total, total), 1.0))
    return on_hyperboloid(total[1:] / modulus, curvature)


def lorentzian_focal_point(points: Array, weights: Array, curvature: float = 1.0) -> Array:
    """Find a centre on the hyperboloid that leans towards the long side of a skewed cloud.

    Args:
        points: `[N,D]`.
        weights: `[N]`. They need not sum to one.
        curvature: Minus the space's curvature.

    Returns:
        The centroid again, with each point also weighted by its squared distance from the first.
    """
    spread = squared_lorentzian_distance(points, lorentzian_centroid(points, weights, curvature))
    return lorentzian_centroid(points, _shares(weights) * (spread + 1e-8), curvature)
