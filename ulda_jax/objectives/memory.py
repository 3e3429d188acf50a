"""BECLR's clustered memory (DyCE): recent projections, kept in clusters of about equal size."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ulda_jax.geometry.transport import sinkhorn
from ulda_jax.geometry.vectors import squared_distances, unit

_KMEANS_STEPS = 10
_CENTRE_MOMENTUM = 0.5
_SHARPNESS, _SINKHORN_STEPS = 20.0, 10


class Memory(NamedTuple):
    rows: Float[Array, "size width"]  # of unit length, newest first
    labels: Int[Array, " size"]
    centres: Float[Array, "clusters width"]
    filled: Array  # how many of the rows

    @classmethod
    def empty(cls, size: int, clusters: int, width: int) -> "Memory":
        rows, centres = jnp.zeros((size, width)), jnp.zeros((clusters, width))
        return cls(rows, jnp.zeros(size, jnp.int32), centres, jnp.int32(0))

    @property
    def full(self) -> Array:
        return self.filled == len(self.rows)

    def added(self, new: Array) -> "Memory":
        """The oldest rows make room. k-means finds the first clusters, once the memory is full."""
        size, cost = len(self.rows), squared_distances(new, self.centres)
        labels = sinkhorn(cost, _SHARPNESS, _SINKHORN_STEPS).argmax(axis=1).astype(jnp.int32)
        memory = Memory(
            jnp.concatenate([new, self.rows])[:size],
            jnp.concatenate([labels, self.labels])[:size],
            self.centres,
            jnp.minimum(self.filled + len(new), size),
        )
        return jax.lax.cond(
            memory.full & ~self.full, _clustered, lambda x: _moved(x, _CENTRE_MOMENTUM), memory
        )

    def neighbours(self, points: Array, count: int) -> tuple[Array, Array]:
        """The sum of each point's nearest rows in its nearest cluster, and how many there were."""
        cluster = squared_distances(points, self.centres).argmin(axis=1)
        cosines = jnp.where(cluster[:, None] == self.labels, points @ self.rows.T, -jnp.inf)
        nearest, places = jax.lax.top_k(cosines, count)
        found = jnp.isfinite(nearest) & self.full
        return jnp.sum(self.rows[places] * found[..., None], axis=1), found.sum(axis=1)


def _moved(memory: Memory, momentum: float) -> Memory:
    """Each centre moves towards the mean direction of its rows. One with no rows stays."""
    sums = jax.ops.segment_sum(memory.rows, memory.labels, len(memory.centres))
    means = jnp.where(sums.any(axis=1, keepdims=True), unit(sums), memory.centres)
    return memory._replace(centres=unit(momentum * memory.centres + (1 - momentum) * means))


def _clustered(memory: Memory) -> Memory:
    def step(_: int, memory: Memory) -> Memory:
        labels = squared_distances(memory.rows, memory.centres).argmin(axis=1)
        return _moved(memory._replace(labels=labels.astype(jnp.int32)), 0.0)

    start = memory._replace(centres=memory.rows[: len(memory.centres)])
    return jax.lax.fori_loop(0, _KMEANS_STEPS, step, start)
