"""Optimal transport with an entropic penalty (Cuturi, 2013)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_DEEPEST = 60.0  # exp(-60) leaves float32 room to scale


def sinkhorn(
    cost: Float[Array, "rows columns"], sharpness: float = 10.0, steps: int = 50
) -> Float[Array, "rows columns"]:
    """Share each row out among the columns at least cost, so that every column gets as much.

    Args:
        cost: Of sending each row to each column.
        sharpness: 1 over the weight of the entropy. A cost counts as at most `60 / sharpness`
            above the best of its row and column.
        steps: How often the columns and then the rows are scaled. Sharper plans need more.

    Returns:
        The plan. Each row sums to 1, and each column, once it has converged, to `rows / columns`.
    """
    # A constant in a row or a column does not change the plan, and could make it underflow.
    cost = cost - cost.min(axis=1, keepdims=True)
    cost = cost - cost.min(axis=0)

    def scale(_: int, plan: Array) -> Array:
        plan = plan / plan.sum(axis=0)
        return plan / plan.sum(axis=1, keepdims=True)

    return jax.lax.fori_loop(0, steps, scale, jnp.exp(-jnp.minimum(sharpness * cost, _DEEPEST)))
