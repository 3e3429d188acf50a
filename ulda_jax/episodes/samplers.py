"""Samplers: which images make up an episode."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Int

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Indices, Sampler, StatefulSampler
from ulda_jax.episodes.classes import Labels, check_episodes_fit, number_classes


def distinct(key: Array, count: int, population: ArrayLike) -> Array:
    """Draw `count` different integers below `population`, in random order.

    The cost does not grow with the population, as that of `jax.random.choice` does. This is a
    Lehmer code: draw each rank among those still free, then undo the removals from last to first.
    """
    position = jnp.arange(count)
    ranks = jax.random.randint(key, (count,), 0, population - position)

    def undo_removal(step: int, ranks: Array) -> Array:
        removed = count - 2 - step
        return ranks + ((position > removed) & (ranks >= ranks[removed]))

    return jax.lax.fori_loop(0, count - 1, undo_removal, ranks)


def pretext(pool_size: int, ways: int = 5) -> Sampler:
    """Draw episodes without labels: each of a few different images is a class of its own.

    Args:
        pool_size: How many images there are.
        ways: Classes an episode.

    Returns:
        `key -> indices[ways, 1]`.
    """
    if pool_size < ways:
        raise UldaError(f"An episode needs {ways} different images, but the pool has {pool_size}.")
    return lambda key: distinct(key, ways, pool_size)[:, None]


@dataclass(frozen=True, eq=False)
class GroupSampler:
    """A sampler whose classes are groups of images."""

    draw: Sampler
    partitions: np.ndarray

    def __call__(self, key: Array) -> Indices:
        return self.draw(key)

    def sources(self, indices: Indices) -> Int[Array, "ways partitions"]:
        """Each class's group in every partition, numbered so that no two partitions share one."""
        offsets = (self.partitions.max() + 1) * np.arange(len(self.partitions))
        return jnp.asarray(self.partitions.T + offsets)[indices[..., 0]]


def labelled(labels: Labels, ways: int = 5, examples: int = 5) -> Sampler:
    """Draw ordinary few-shot episodes: different images of each of a few different classes.

    Args:
        labels: Any hashable value for each image.
        ways: Classes an episode.
        examples: Images a class: shots + queries.

    Returns:
        `key -> indices[ways, examples]`.
    """
    classes, indices = number_classes(labels)
    check_episodes_fit(indices, classes, ways, examples)
    return clustered(indices[None], ways, examples)


def clustered(
    partitions: Int[np.ndarray | Array, "partitions images"], ways: int = 5, examples: int = 5
) -> Sampler:
    """Draw episodes whose classes are clusters, as CACTUs does.

    Args:
        partitions: Each row gives every image's cluster, and each episode draws one row. Clusters
            with fewer than `examples` images are passed over, as are images in cluster -1.
        ways: Classes an episode.
        examples: Images a class: shots + queries.

    Returns:
        `key -> indices[ways, examples]`.
    """
    partitions = np.atleast_2d(partitions) + 1
    members = np.argsort(partitions, axis=1, kind="stable").astype(np.int32)
    sizes = np.stack([np.bincount(row, minlength=partitions.max() + 1) for row in partitions])
    starts = np.cumsum(sizes, axis=1) - sizes
    sizes[:, 0] = 0
    usable_first = np.argsort(sizes < examples, axis=1, kind="stable")
    usable = (sizes >= examples).sum(axis=1)
    if usable.min() < ways:
        raise UldaError(
            f"Episodes need {ways} groups of {examples} or more images, but the pool has "
            f"{usable.min()}."
        )

    def sample(key: Array) -> Indices:
        partition_key, group_key, member_key = jax.random.split(key, 3)
        row = jax.random.randint(partition_key, (), 0, len(partitions))
        groups = jnp.asarray(usable_first)[row, distinct(group_key, ways, jnp.asarray(usable)[row])]
        offsets = jax.vmap(distinct, (0, None, 0))(
            jax.random.split(member_key, ways), examples, jnp.asarray(sizes)[row, groups]
        )
        return jnp.asarray(members)[row, jnp.asarray(starts)[row, groups, None] + offsets]

    return GroupSampler(sample, partitions)


def stateful(sampler: Sampler | StatefulSampler) -> StatefulSampler:
    """Any sampler in the general form. A plain one has the state None."""
    if isinstance(sampler, StatefulSampler):
        return sampler
    plain = StatefulSampler(lambda key: None, lambda _, key: sampler(key), lambda *_: None)
    if isinstance(sampler, GroupSampler):
        return plain._replace(sources=lambda _, indices: sampler.sources(indices))
    return plain
