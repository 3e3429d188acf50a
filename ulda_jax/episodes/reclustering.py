"""DeepCluster's sampler (Caron et al., 2018): the classes are clusters of the network's own."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Indices, StatefulSampler, Tree
from ulda_jax.episodes.samplers import distinct
from ulda_jax.geometry.clustering import kmeans

_LEAST_VARIANCE = 1e-6  # of the greatest. Whitening would blow up rounding errors below that.


class Clustering(NamedTuple):
    number: Tree  # how many came before it
    labels: Tree  # [images]; clusters with no image have the highest labels
    members: Tree  # [images], cluster by cluster
    sizes: Tree  # [clusters]

    @classmethod
    def of(cls, number: int, labels: np.ndarray, clusters: int) -> "Clustering":
        labels = np.unique(labels, return_inverse=True)[1]
        members, sizes = np.argsort(labels, kind="stable"), np.bincount(labels, minlength=clusters)
        return cls(*(np.asarray(x, np.int32) for x in (number, labels, members, sizes)))


def whitened(features: np.ndarray, dimensions: int) -> np.ndarray:
    """The leading principal components, each with unit variance, and then rows of unit length."""
    from sklearn.decomposition import PCA  # slow to import
    from sklearn.preprocessing import normalize

    with np.errstate(invalid="ignore"):  # images that are all alike have no variance to explain
        pca = PCA(min(dimensions, *features.shape), whiten=True, random_state=0)
        points = pca.fit_transform(features.astype(np.float64))
    variances = pca.explained_variance_
    return normalize(points * (variances > _LEAST_VARIANCE * variances[0])).astype(np.float32)


def reclustered(
    pool_size: int, ways: int = 5, examples: int = 5, clusters: int = 500, dimensions: int = 256
) -> StatefulSampler:
    """DeepCluster's sampler: before every epoch, k-means groups the pool into new classes.

    An episode draws different clusters, large and small alike, and their images with replacement.

    Args:
        pool_size: How many images there are.
        ways: Classes an episode.
        examples: Images a class: shots + queries.
        clusters: k of k-means.
        dimensions: How many whitened principal components it works in.

    Returns:
        A `StatefulSampler`. A class's source is `clusterings so far × clusters + its cluster`.
    """
    if not ways <= clusters <= pool_size:
        raise UldaError(
            f"clusters must be from ways ({ways}) to the number of images ({pool_size}), not "
            f"{clusters}."
        )

    def init(key: Array) -> Clustering:
        return Clustering.of(0, np.arange(pool_size) % clusters, clusters)

    def draw(state: Clustering, key: Array) -> Indices:
        cluster_key, member_key = jax.random.split(key)
        sizes = jnp.asarray(state.sizes)
        chosen = distinct(cluster_key, ways, jnp.count_nonzero(sizes))[:, None]
        offsets = jax.random.randint(member_key, (ways, examples), 0, sizes[chosen])
        return jnp.asarray(state.members)[(sizes.cumsum() - sizes)[chosen] + offsets]

    def refresh(state: Clustering, features: np.ndarray, key: Array) -> Clustering:
        seed = int(jax.random.randint(key, (), 0, 2**31 - 1))
        labels = kmeans(whitened(np.asarray(features), dimensions), clusters, seed)[1]
        if (found := len(np.unique(labels))) < ways:
            raise UldaError(
                f"Episodes need {ways} clusters, but the features of the images fall into {found}. "
                "Either the images repeat, or training has collapsed and needs a lower "
                "learning_rate."
            )
        return Clustering.of(state.number + 1, labels, clusters)

    def sources(state: Clustering, indices: Indices) -> Array:
        return state.number * clusters + jnp.asarray(state.labels)[indices[..., :1]]

    return StatefulSampler(init, draw, refresh, sources, refresh_first=True)
