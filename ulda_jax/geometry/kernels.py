"""Kernel means under a Gaussian kernel, and the distance between them (MMD)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ulda_jax.geometry.vectors import TINY, matmul, squared_distances


def gaussian_kernel(a: Array, b: Array, width: ArrayLike) -> Array:
    """`exp(-‖a - b‖² / width)` between each row of `a` and each row of `b`."""
    return jnp.exp(-squared_distances(a, b) / width)


def median_width(points: Array) -> Array:
    """The median squared distance between two different rows."""
    pairs = jnp.triu_indices(len(points), 1)
    return jnp.median(squared_distances(points, points)[pairs]) + TINY


class KernelMean(NamedTuple):
    """The function `x -> Σ weights·k(points, x)`."""

    points: Array
    weights: Array
    width: ArrayLike

    def __call__(self, x: Array) -> Array:
        return matmul(gaussian_kernel(x, self.points, self.width), self.weights)

    def inner(self, other: "KernelMean") -> Array:
        return matmul(self(other.points), other.weights)


def kernel_mean(points: Array, weights: Array, width: ArrayLike) -> KernelMean:
    """Represent a set of points by one function, which keeps its shape as a mean does not.

    Args:
        points: `[N,D]`.
        weights: `[N]`. They need not sum to one.
        width: Of the kernel, `exp(-‖a - b‖² / width)`.

    Returns:
        The function `x -> Σ weights·k(points, x)`, with weights that sum to one.
    """
    return KernelMean(points, weights / jnp.maximum(weights.sum(), TINY), width)


def squared_mmd(a: KernelMean, b: KernelMean) -> Array:
    """Measure how far apart two sets of points are, by their maximum mean discrepancy.

    Args:
        a: One set's `kernel_mean`.
        b: The other's, of the same width.

    Returns:
        The squared distance between them.
    """
    return jnp.maximum(a.inner(a) - 2 * a.inner(b) + b.inner(b), 0.0)
