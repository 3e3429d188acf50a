"""Spaces, means in them, and their solvers: pure functions for jit, vmap and grad."""

from ulda_jax.geometry.descent import riemannian
from ulda_jax.geometry.kernels import kernel_mean, squared_mmd
from ulda_jax.geometry.means import (
    euclidean_mean,
    frechet_mean,
    lorentzian_centroid,
    lorentzian_focal_point,
)
from ulda_jax.geometry.spaces import (
    Space,
    euclidean,
    lorentz,
    lorentz_to_poincare,
    poincare,
    poincare_to_lorentz,
)
from ulda_jax.geometry.spread import collapse, effective_rank
from ulda_jax.geometry.stein import squared_stein_discrepancy, summarise, svgd
from ulda_jax.geometry.transport import sinkhorn
from ulda_jax.geometry.vectors import unit

__all__ = [
    "Space",
    "collapse",
    "effective_rank",
    "euclidean",
    "euclidean_mean",
    "frechet_mean",
    "kernel_mean",
    "lorentz",
    "lorentz_to_poincare",
    "lorentzian_centroid",
    "lorentzian_focal_point",
    "poincare",
    "poincare_to_lorentz",
    "riemannian",
    "sinkhorn",
    "squared_mmd",
    "squared_stein_discrepancy",
    "summarise",
    "svgd",
    "unit",
]
