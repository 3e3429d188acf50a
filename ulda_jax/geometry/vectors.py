"""Flat-space arithmetic whose values and gradients stay finite at zero."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

TINY = 1e-12
Vectors = TypeVar("Vectors", Array, np.ndarray)


def matmul(a: Array, b: Array) -> Array:
    """In full float32. Accelerators round lower by default, which ruins differences of products."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def dot(x: Array, y: Array) -> Array:
    return jnp.sum(x * y, axis=-1, keepdims=True)


def safe_sqrt(x: Array) -> Array:
    """Zero, with a zero gradient, at and below zero."""
    vanishes = x <= TINY**2
    return jnp.where(vanishes, 0.0, jnp.sqrt(jnp.where(vanishes, 1.0, x)))


def unit(x: Vectors) -> Vectors:
    """Scale vectors to length 1, so that only their directions count. Zero stays zero.

    Args:
        x: Vectors along the last axis. NumPy arrays stay in NumPy, so nothing is compiled.

    Returns:
        An array of the same kind and shape.
    """
    sqrt: Any = np.sqrt if isinstance(x, np.ndarray) else jnp.sqrt
    return x / sqrt((x * x).sum(axis=-1, keepdims=True) + TINY)


def squared_distances(a: Array, b: Array) -> Array:
    """Between each row of `a` and each row of `b`."""
    return jnp.maximum(dot(a, a) - 2 * matmul(a, b.T) + dot(b, b).T, 0.0)
