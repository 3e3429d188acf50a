"""Flat-space arithmetic whose values and gradients stay finite at zero."""

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.lengths import TINY as TINY
from ulda_jax._base.lengths import unit as unit


def matmul(a: Array, b: Array) -> Array:
    """In full float32. Accelerators round lower by default, which ruins differences of products."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def dot(x: Array, y: Array) -> Array:
    return jnp.sum(x * y, axis=-1, keepdims=True)


def safe_sqrt(x: Array) -> Array:
    """Zero, with a zero gradient, at and below zero."""
    vanishes = x <= TINY**2
    return jnp.where(vanishes, 0.0, jnp.sqrt(jnp.where(vanishes, 1.0, x)))


def squared_distances(a: Array, b: Array) -> Array:
    """Between each row of `a` and each row of `b`."""
    return jnp.maximum(dot(a, a) - 2 * matmul(a, b.T) + dot(b, b).T, 0.0)
