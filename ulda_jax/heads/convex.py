"""MetaOptNet's heads: linear classifiers solved in the dual, and differentiable."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ulda_jax._base.types import Head, Logits, Query, Support, Targets
from ulda_jax.geometry.vectors import matmul

Weights = Float[Array, "features ways"]

_TOLERANCE = 0.05  # in logits, whose margin is 1
_MOST_ITERATIONS = 5000


class _Iterate(NamedTuple):
    dual: Array
    excess: Array
    error: Array  # ADMM's two residuals, as they would show in the support's logits
    number: Array


def _linear_score(weights: Weights, features: Query) -> Logits:
    return matmul(features, weights)


def _without_padding(features: Support, targets: Targets) -> Support:
    return features * targets.sum(axis=1, keepdims=True)


def ridge(penalty: float = 50.0) -> Head:
    """MetaOptNet's ridge regression onto the one-hot targets.

    It has no intercept, and every class weighs the same.

    Args:
        penalty: On the squared weights.

    Returns:
        An inductive `Head`.
    """

    def fit(features: Support, targets: Targets) -> Weights:
        features = _without_padding(features, targets)
        # Unweighted, a strong penalty would hand every query to the class with most examples.
        sizes = targets.sum(axis=0)
        lightness = jnp.maximum(matmul(targets, sizes), 1) / sizes.mean()
        gram = matmul(features, features.T) + penalty * jnp.diag(lightness)
        return matmul(features.T, jnp.linalg.solve(gram, targets))

    return Head(fit, _linear_score)


def _onto_simplex(rows: Array, total: Array) -> Array:
    """The nearest non-negative rows that sum to `total`. Comparing all pairs beats XLA's sort."""
    fixed = jax.lax.stop_gradient(rows)
    at_least = fixed[:, :, None] >= fixed[:, None, :]
    shifts = (jnp.sum(at_least * fixed[:, :, None], axis=1) - total) / at_least.sum(axis=1)
    active = fixed >= jnp.minimum(shifts.max(1, keepdims=True), fixed.max(1, keepdims=True))
    shift = (jnp.sum(active * rows, 1, keepdims=True) - total) / active.sum(1, keepdims=True)
    return jnp.where(active, rows - shift, 0.0)


def _admm_iteration(gram: Array, targets: Array, cost: float) -> Callable[[_Iterate], _Iterate]:
    present = targets.sum(axis=1, keepdims=True)
    # ADMM's step follows the features' spread. The floor keeps the inverse sound when it is zero.
    length = jnp.trace(gram) / present.sum()
    spread = length - gram.sum() / present.sum() ** 2
    step = jax.lax.stop_gradient(2 * spread + 1e-3 * length + 1e-6)
    inverse = jnp.linalg.inv(gram + step * jnp.eye(len(gram)))
    ceiling = cost * targets

    def iterate(last: _Iterate) -> _Iterate:
        free = matmul(inverse, targets + step * (last.dual - last.excess))
        wanted = 1.6 * free - 0.6 * last.dual + last.excess  # over-relaxation
        dual = ceiling - _onto_simplex(ceiling - wanted, cost * present)
        error = jnp.abs(matmul(gram, dual - free)).max() + step * jnp.abs(dual - last.dual).max()
        return _Iterate(dual, wanted - dual, error, last.number + 1)

    return iterate


def svm(cost: float = 0.1, iterations: int = 60) -> Head:
    """MetaOptNet's classifier: the Crammer–Singer multi-class SVM, with no intercept.

    The dual minimises `tr(AᵀKA) / 2 − ⟨A, Y⟩` over `A ≤ cost·Y` with rows that sum to zero. ADMM
    solves it with one support×support inverse, where a general QP solver factors a matrix `ways`
    times as wide at every iteration. Features with a large common part can take thousands, so it
    runs until the logits settle.

    Args:
        cost: The SVM's C.
        iterations: How many more are then run, for gradients to pass through. So they exist even
            when duplicate features leave the dual solution ambiguous.

    Returns:
        An inductive `Head`.
    """

    def fit(features: Support, targets: Targets) -> Weights:
        features = _without_padding(features, targets)
        gram, zeros = matmul(features, features.T), jnp.zeros_like(features, shape=targets.shape)
        settled = jax.lax.while_loop(
            lambda last: (last.error > _TOLERANCE) & (last.number < _MOST_ITERATIONS),
            _admm_iteration(*jax.lax.stop_gradient((gram, targets)), cost),
            _Iterate(zeros, zeros, jnp.full_like(gram, jnp.inf, shape=()), jnp.int32(0)),
        )
        iterate = _admm_iteration(gram, targets, cost)
        final = jax.lax.fori_loop(0, iterations, lambda _, last: iterate(last), settled)
        return matmul(features.T, final.dual)

    return Head(fit, _linear_score)
