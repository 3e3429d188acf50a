"""Stein variational gradient descent: a few particles that stand for a whole distribution."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from ulda_jax._base.types import Tree
from ulda_jax.geometry.kernels import gaussian_kernel, median_width
from ulda_jax.geometry.vectors import TINY, dot, matmul, squared_distances

Score = Callable[[Array], Array]
"""The gradient of the log density, at each row."""


def stein_direction(score: Score, particles: Array, width: ArrayLike) -> Array:
    """Where each particle should move: up the smoothed density, and away from the others."""
    kernel = gaussian_kernel(particles, particles, width)
    apart = 2 / width * (kernel.sum(1, keepdims=True) * particles - matmul(kernel, particles))
    return (matmul(kernel, score(particles)) + apart) / len(particles)


def svgd(
    score: Score, particles: Array, optimizer: optax.GradientTransformation, steps: int
) -> Array:
    """Move particles until they stand for a density, by Stein variational gradient descent.

    Args:
        score: The gradient of the log density, at each row. The density need not be normalised.
        particles: `[N,D]`, where they start.
        optimizer: Takes the steps.
        steps: How many.

    Returns:
        The particles.
    """

    def move(state: Tree, _: None) -> tuple[Tree, None]:
        particles, moments = state
        count = len(particles)
        width = median_width(particles) / jnp.log(count + 1.0) if count > 1 else 1.0
        direction = stein_direction(score, particles, jax.lax.stop_gradient(width))
        updates, moments = optimizer.update(-direction, moments, particles)
        return (optax.apply_updates(particles, updates), moments), None

    return jax.lax.scan(move, (particles, optimizer.init(particles)), length=steps)[0][0]


def squared_stein_discrepancy(score: Score, particles: Array, width: ArrayLike) -> Array:
    """Measure how far some particles are from standing for a density.

    Args:
        score: The gradient of the log density, at each row. The density need not be normalised.
        particles: `[N,D]`.
        width: Of the kernel, `exp(-‖a - b‖² / width)`.

    Returns:
        The squared kernel Stein discrepancy, as a V-statistic.
    """
    scores, gaps = score(particles), squared_distances(particles, particles)
    crossed = dot(scores, particles) - matmul(scores, particles.T)  # s_i · (x_i - x_j)
    terms = (
        matmul(scores, scores.T)
        + 2 / width * (crossed + crossed.T + particles.shape[1])
        - 4 * gaps / (width * width)
    )
    return jnp.mean(jnp.exp(-gaps / width) * terms)


def density_score(points: Array, width: ArrayLike) -> Score:
    """The score of the Gaussian kernel density estimate on `points`."""

    def score(x: Array) -> Array:
        shares = jax.nn.softmax(-squared_distances(x, points) / width)
        return (matmul(shares, points) - x) * 2 / width

    return score


def summarise(key: Array, points: Array, count: int, steps: int = 100) -> Array:
    """Find a few particles that stand for a class or a pool.

    Args:
        key: Decides where they start.
        points: `[N,D]`.
        count: How many particles.
        steps: Of `svgd`.

    Returns:
        `particles[count, D]`.
    """
    variance = jax.lax.stop_gradient(points.var(axis=0)) + TINY
    start = jax.random.choice(key, points, (count,), replace=False)
    rate = optax.cosine_decay_schedule(0.1, steps)
    optimizer = optax.chain(optax.adam(rate, eps_root=TINY), optax.scale(variance.mean() ** 0.5))
    return svgd(density_score(points, 0.1 * variance.sum()), start, optimizer, steps)
