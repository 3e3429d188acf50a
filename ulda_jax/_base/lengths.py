"""Vectors of length 1, in NumPy or JAX. It imports neither, so `propagation` stays light."""

from typing import Any

TINY = 1e-12


def unit(x: Any) -> Any:
    """Scale vectors to length 1, so that only their directions count. Zero stays zero.

    Args:
        x: Vectors along the last axis. NumPy arrays stay in NumPy, so nothing is compiled.

    Returns:
        An array of the same kind and shape.
    """
    return x / x.__array_namespace__().sqrt((x * x).sum(axis=-1, keepdims=True) + TINY)
