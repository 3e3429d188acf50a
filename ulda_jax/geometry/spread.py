"""Measures of collapse: how much of their space some features use."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from ulda_jax.geometry.vectors import TINY, matmul, safe_sqrt, unit


def collapse(features: Float[Array, "images features"]) -> Array:
    """Tell whether a network has begun to give every image the same direction.

    Args:
        features: A row for each image.

    Returns:
        1 less SimSiam's measure, which is √D times the mean deviation of the directions'
        coordinates. It is near 0 for directions that cover the sphere, and 1 if all are the same.
    """
    return 1 - safe_sqrt(unit(features).var(axis=0)).mean() * features.shape[1] ** 0.5


def effective_rank(features: Float[Array, "images features"]) -> Array:
    """Count the directions along which features vary, which falls as they collapse.

    Args:
        features: A row for each image.

    Returns:
        The participation ratio `(Σλ)² / Σλ²` of the covariance's eigenvalues: k if k directions
        vary equally, and 0 if nothing varies.
    """
    rows = features - features[0]  # so that equal rows cancel exactly
    rows = unit((rows - rows.mean(axis=0)).ravel()).reshape(rows.shape)
    gram = matmul(rows, rows.T) if len(rows) < rows.shape[1] else matmul(rows.T, rows)
    return jnp.trace(gram) ** 2 / (jnp.sum(gram**2) + TINY)
