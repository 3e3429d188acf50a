"""Operations over a named axis of devices. With no axis they act as on a single device."""

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.types import Tree


def position(axis_name: str | None) -> Array | int:
    return jax.lax.axis_index(axis_name) if axis_name else 0


def size(axis_name: str | None) -> int:
    return jax.lax.axis_size(axis_name) if axis_name else 1


def mean(tree: Tree, axis_name: str | None) -> Tree:
    """Leaves that cannot be averaged, such as counters, take their greatest value."""

    def combine(x: Array) -> Array:
        inexact = jnp.issubdtype(jnp.result_type(x), jnp.inexact)
        return (jax.lax.pmean if inexact else jax.lax.pmax)(x, axis_name)

    return jax.tree.map(combine, tree) if axis_name else tree


def gather(rows: Array, axis_name: str | None) -> Array:
    """Every device's rows, in order. As a sum, which `shard_map` knows to be the same on all."""
    if size(axis_name) == 1:
        return jax.lax.psum(rows, axis_name) if axis_name else rows
    mine = jnp.arange(size(axis_name)).reshape(-1, *[1] * rows.ndim) == position(axis_name)
    return jax.lax.psum(jnp.where(mine, rows, 0), axis_name).reshape(-1, *rows.shape[1:])


def varying_alike(*arrays: Array) -> list[Array]:
    """Under `shard_map`, each marked as varying over the devices that any of them varies over."""
    axes = [jax.typeof(x).mat.varying for x in arrays]
    missing = [tuple(frozenset().union(*axes) - own) for own in axes]
    pairs = zip(arrays, missing, strict=True)
    return [jax.lax.pcast(x, names, to="varying") if names else x for x, names in pairs]
