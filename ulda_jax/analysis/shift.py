"""How far apart a recipe's support and query images lie, in the features of a network."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.disk_array import DiskArray
from ulda_jax.backbones.base import infer
from ulda_jax.episodes.viewing import Pipeline
from ulda_jax.geometry.kernels import kernel_mean, median_width, squared_mmd
from ulda_jax.store.model import Model

_KL_DIMENSIONS = 16
_KL_RIDGE = 1e-4  # of the mean variance; it keeps a flat direction from making KL infinite
_SET_SIZE = 5


class Shift(NamedTuple):
    kl: float
    frechet: float
    mmd: float


def gaussian_kl(p: np.ndarray, q: np.ndarray) -> float:
    """KL(p ‖ q) in nats, between Gaussians fitted in the rows' 16 leading principal components."""
    both = np.concatenate([p, q]).astype(np.float64)
    axes = np.linalg.svd(both - both.mean(axis=0), full_matrices=False)[2][:_KL_DIMENSIONS].T
    ridge = (_KL_RIDGE * (both @ axes).var(axis=0).mean() + 1e-12) * np.eye(axes.shape[1])
    p_cov, q_cov = (np.cov(rows @ axes, rowvar=False) + ridge for rows in (p, q))
    gap, ratio = (p.mean(axis=0) - q.mean(axis=0)) @ axes, np.linalg.solve(q_cov, p_cov)
    spread = np.trace(ratio) - len(ratio) - np.linalg.slogdet(ratio)[1]
    return float(spread + gap @ np.linalg.solve(q_cov, gap)) / 2


def frechet_distance(a: np.ndarray, b: np.ndarray) -> float:
    """The squared Wasserstein distance between fitted Gaussians: FID's formula."""
    # With each covariance as RᵀR, the trace of the matrix root is a sum of singular values.
    a_root, b_root = (
        np.linalg.qr((x - x.mean(axis=0)).astype(np.float64), "r") / np.sqrt(len(x) - 1)
        for x in (a, b)
    )
    spread = np.sum(a_root**2) + np.sum(b_root**2) - 2 * np.linalg.norm(a_root @ b_root.T, "nuc")
    return float(np.sum((a.mean(axis=0) - b.mean(axis=0)) ** 2) + spread)


def mmd(a: np.ndarray, b: np.ndarray) -> float:
    """Under a Gaussian kernel as wide as the median squared distance."""
    both = jnp.concatenate([a, b])
    width = median_width(both[:: len(both) // 300 + 1])
    first, second = (kernel_mean(jnp.asarray(x), jnp.ones(len(x)), width) for x in (a, b))
    return float(squared_mmd(first, second)) ** 0.5


def view_features(model: Model, pipeline: Pipeline, sets: np.ndarray, seed: int) -> np.ndarray:
    """The features of one view of each of `sets[S, N, H, W, C]`. Mixing stays within a set."""

    def one_set(inputs: tuple[Array, Array]) -> Array:
        key, images = inputs
        views, _ = pipeline(key, images[:, None])
        resized = jax.image.resize(views, (len(views), *model.preprocessing.shape), "linear")
        return infer(model.backbone, model.variables, resized)

    keys = jax.random.split(jax.random.key(seed), len(sets))
    return np.asarray(jax.jit(lambda *inputs: jax.lax.map(one_set, inputs))(keys, sets))


def measure_shift(
    model: Model,
    support: Pipeline,
    query: Pipeline,
    pool: DiskArray | np.ndarray,
    count: int = 1000,
) -> Shift:
    """Measure how far apart a recipe's support and query views lie, in a network's features.

    Both are views of the same images, so that only the pipelines differ.

    Args:
        model: The network.
        support: The support's operators.
        query: The query's.
        pool: uint8 images to draw from.
        count: How many to draw.

    Returns:
        The KL divergence, the Fréchet distance and the MMD between the two sets of features.
    """
    count = min(count, len(pool)) // _SET_SIZE * _SET_SIZE
    images = pool[np.random.default_rng(0).permutation(len(pool))[:count].reshape(-1, _SET_SIZE)]
    a, b = (
        view_features(model, pipeline, images, seed).reshape(count, -1)
        for seed, pipeline in enumerate((support, query))
    )
    return Shift(gaussian_kl(b, a), frechet_distance(a, b), mmd(a, b))
