"""Classifiers that are fitted to a support set. Each factory returns a head.

`head.fit(features[S,D], targets[S,N])` returns arrays, and `head.score(fitted, features[Q,D])`
returns `logits[Q,N]`. Calling the head does both. A row of zeros in `targets` is padding.
A `TransductiveHead` sees all the queries together, so it can only be called.

>>> import jax.numpy as jnp
>>> from ulda_jax import heads
>>> support, query = jnp.array([[0.0, 1.0], [1.0, 0.0]]), jnp.array([[0.9, 0.2]])
>>> heads.prototypes()(support, jnp.eye(2), query).argmax(axis=1).tolist()
[1]
"""

from ulda_jax._base.types import TransductiveHead
from ulda_jax.heads.baselines import cluster_matching, knn, linear, mlp
from ulda_jax.heads.convex import ridge, svm
from ulda_jax.heads.curved import kernel, lorentz, poincare
from ulda_jax.heads.finetuning import finetune
from ulda_jax.heads.nearest_mean import cosine, normalised, prototypes
from ulda_jax.heads.transductive import opta, pt_map, soft_kmeans, tim
from ulda_jax.heads.transforms import transformed

__all__ = [
    "TransductiveHead",
    "cluster_matching",
    "cosine",
    "finetune",
    "kernel",
    "knn",
    "linear",
    "lorentz",
    "mlp",
    "normalised",
    "opta",
    "poincare",
    "prototypes",
    "pt_map",
    "ridge",
    "soft_kmeans",
    "svm",
    "tim",
    "transformed",
]
