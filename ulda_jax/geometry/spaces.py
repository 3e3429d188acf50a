"""Euclidean space, and two models of the hyperbolic space of curvature `-curvature`.

Points lie along the last axis, and the other axes broadcast.

In float32 the ball works to about 12 radii of curvature from the origin, and the hyperboloid to
about 7. Points beyond are drawn in, so that values and gradients stay finite.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax.geometry.vectors import dot, safe_sqrt

_EDGE = 1e-5  # how near the rim of the ball float32 can work, as a share of its radius
_REACH = 500.0  # past this coordinate, times √curvature, float32 cannot stay on the hyperboloid
_LONGEST = 15.0  # radii of curvature; a longer step would cross all that is within reach


class Space(NamedTuple):
    """A geometry, as the functions that means and optimisers need of it.

    Attributes:
        curvature: Minus its curvature.
        distance: `(point, point) -> length` of the geodesic.
        exp: `(point, tangent vector) -> point`.
        log: `(point, other point) -> tangent vector`.
        gradient: `(point, Euclidean gradient) -> Riemannian gradient`.
        lift: `v -> the point` at distance ‖v‖ from the origin, along v.
    """

    curvature: float
    distance: Callable[[Array, Array], Array]
    exp: Callable[[Array, Array], Array]
    log: Callable[[Array, Array], Array]
    gradient: Callable[[Array, Array], Array]
    lift: Callable[[Array], Array]


def _length(squared: Array) -> Array:
    """Never zero, so that f(length) / length and its gradient are right at zero too."""
    return jnp.sqrt(jnp.maximum(squared, 0.0) + 1e-15)


def _root(curvature: float) -> float:
    if curvature <= 0:
        raise UldaError(f"A hyperbolic space takes a curvature above 0, not {curvature}.")
    return curvature**0.5


def euclidean() -> Space:
    """Flat space, for code that is written for any `Space`.

    Returns:
        The space.
    """
    return Space(
        curvature=0.0,
        distance=lambda x, y: safe_sqrt(dot(x - y, x - y))[..., 0],
        exp=lambda x, v: x + v,
        log=lambda x, y: y - x,
        gradient=lambda x, g: g,
        lift=lambda v: v,
    )


def poincare(curvature: float = 1.0) -> Space:
    """Hyperbolic space as a ball, in which hierarchies fit with little distortion.

    Args:
        curvature: Minus the space's curvature.

    Returns:
        The ball of radius 1/√curvature. Points at or past its rim count as just inside.
    """
    c, root = curvature, _root(curvature)

    def inside(x: Array) -> Array:
        return x / jnp.maximum(root * _length(dot(x, x)) / (1 - _EDGE), 1.0)

    def room(x: Array) -> Array:
        """2 over the conformal factor."""
        return jnp.maximum(1 - c * dot(x, x), _EDGE)

    def add(x: Array, y: Array) -> Array:
        """Möbius addition, written in x + y so that nothing cancels when y is near -x."""
        gap = c * dot(x + y, x + y)
        return (room(x) * (x + y) + gap * x) / (room(x) * room(y) + gap)

    def distance(x: Array, y: Array) -> Array:
        # As an asinh: the usual acosh has an infinite slope at zero distance.
        chord = safe_sqrt(dot(x - y, x - y) / (room(x) * room(y)))
        return 2 / root * jnp.arcsinh(root * chord)[..., 0]

    def exp(x: Array, v: Array) -> Array:
        length = root * _length(dot(v, v))
        return inside(add(inside(x), inside(jnp.tanh(length / room(x)) / length * v)))

    def log(x: Array, y: Array) -> Array:
        toward = inside(add(-inside(x), inside(y)))
        length = root * _length(dot(toward, toward))
        return room(x) * jnp.arctanh(length) / length * toward

    return Space(
        c,
        distance,
        exp,
        log,
        gradient=lambda x, g: room(x) ** 2 / 4 * g,
        lift=lambda v: exp(jnp.zeros_like(v), v / 2),
    )


def minkowski(x: Array, y: Array) -> Array:
    """The Lorentzian product. The first coordinate is time."""
    return dot(x[..., 1:], y[..., 1:]) - x[..., :1] * y[..., :1]


def squared_lorentzian_distance(x: Array, y: Array) -> Array:
    """The squared chord through the ambient space. It breaks the triangle inequality."""
    return jnp.maximum(minkowski(x - y, x - y), 0.0)[..., 0]


def on_hyperboloid(spatial: Array, curvature: float) -> Array:
    return jnp.concatenate([jnp.sqrt(1 / curvature + dot(spatial, spatial)), spatial], axis=-1)


def lorentz(curvature: float = 1.0) -> Space:
    """Hyperbolic space as a hyperboloid, whose points have one more coordinate: time, the first.

    `exp` and `log` draw in points further than about 7 radii of curvature from the origin.

    Args:
        curvature: Minus the space's curvature.

    Returns:
        The sheet where the Lorentzian product of a point with itself is `-1 / curvature`.
    """
    c, root = curvature, _root(curvature)

    def angle_of(squared: Array) -> Array:
        """Below the floor, sinh(x) / x is 1 in float32, and its computed slope is only noise."""
        return jnp.sqrt(jnp.maximum(c * squared, 1e-8))

    def within_reach(x: Array) -> Array:
        excess = root * _length(dot(x[..., 1:], x[..., 1:])) / _REACH
        return on_hyperboloid(x[..., 1:] / jnp.maximum(excess, 1.0), c)

    def distance(x: Array, y: Array) -> Array:
        return 2 / root * jnp.arcsinh(root * safe_sqrt(squared_lorentzian_distance(x, y)) / 2)

    def exp(x: Array, v: Array) -> Array:
        x = within_reach(x)
        # Far out, the product cancels to noise. A tangent vector is never shorter than `least`.
        least = dot(v[..., 1:] / x[..., :1], v[..., 1:] / x[..., :1]) / c
        length = angle_of(jnp.maximum(minkowski(v, v), least))
        angle = jnp.minimum(length, _LONGEST)
        return within_reach(jnp.cosh(angle) * x + jnp.sinh(angle) / length * v)

    def log(x: Array, y: Array) -> Array:
        x, y = within_reach(x), within_reach(y)
        chord = squared_lorentzian_distance(x, y)[..., None]
        half = angle_of(chord) / 2
        return jnp.arcsinh(half) / (half * jnp.sqrt(1 + half**2)) * (y - x - c * chord / 2 * x)

    def gradient(x: Array, g: Array) -> Array:
        g = g.at[..., 0].multiply(-1)
        return g + c * minkowski(x, g) * x

    def lift(v: Array) -> Array:
        tangent = jnp.concatenate([jnp.zeros_like(v[..., :1]), v], axis=-1)
        return exp(on_hyperboloid(jnp.zeros_like(v), c), tangent)

    return Space(c, distance, exp, log, gradient, lift)


def lorentz_to_poincare(x: Array, curvature: float = 1.0) -> Array:
    """Carry points from the hyperboloid to the ball, keeping their distances.

    Args:
        x: Points along the last axis.
        curvature: Minus the space's curvature.

    Returns:
        The points, with one coordinate fewer.
    """
    return x[..., 1:] / (1 + _root(curvature) * x[..., :1])


def poincare_to_lorentz(x: Array, curvature: float = 1.0) -> Array:
    """Carry points from the ball to the hyperboloid, keeping their distances.

    Args:
        x: Points along the last axis.
        curvature: Minus the space's curvature.

    Returns:
        The points, with one coordinate more.
    """
    return on_hyperboloid(2 * x / jnp.maximum(1 - curvature * dot(x, x), _EDGE), curvature)
