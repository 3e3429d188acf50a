"""Fitting and scoring with a head, by its name. `auto` runs in NumPy, and the others compile."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from ulda_jax import propagation
from ulda_jax._base.types import Head, Tree
from ulda_jax.heads.checks import check_inductive
from ulda_jax.recipes import parts

AUTO, COSINE = "auto", "cosine"
_ROWS_PER_BATCH = 256

Score = Callable[[Tree, np.ndarray], np.ndarray]


class HeadFit(NamedTuple):
    fitted: Tree
    own_logits: np.ndarray  # of the images that it was fitted to
    rows: np.ndarray  # those that could be held out
    logits: np.ndarray  # theirs, each from a fit without it
    spread: float = 0.0  # the weight that `auto` gave to the unlabelled images
    refined: bool = False  # whether they shaped another head


def check_head(name: str) -> None:
    if name != AUTO:
        parts.head(name)


def fit_head(
    name: str, features: np.ndarray, labels: np.ndarray, graph: propagation.Graph | None
) -> HeadFit:
    if name != AUTO:
        return fit_compiled(parts.head(name), features, labels)
    fit = propagation.fit_auto(graph, features, labels)
    own = propagation.score(fit.linear, features)
    return HeadFit(fit.linear, own, fit.rows, fit.logits, fit.spread)


def fit_compiled(head: Head, features: np.ndarray, labels: np.ndarray) -> HeadFit:
    from ulda_jax.evaluation import leave_one_out  # the usual head need not wait for this import

    fitted = jax.jit(head.fit)(features, np.eye(labels.max() + 1, dtype=np.float32)[labels])
    check_inductive(score := partial(jax.jit(head.score), fitted), features)
    return HeadFit(fitted, np.asarray(score(features)), *leave_one_out(head, features, labels))


def scorer(name: str) -> Score:
    """From what was fitted, and any number of rows of features, to their logits."""
    if name == AUTO:
        return propagation.score
    compiled = jax.jit(parts.head(name).score)

    def in_batches(fitted: Tree, features: np.ndarray) -> np.ndarray:
        padded = np.pad(features, ((0, -len(features) % _ROWS_PER_BATCH), (0, 0)))
        fitted = jax.device_put(fitted)
        batches = padded.reshape(-1, _ROWS_PER_BATCH, features.shape[1])
        return np.concatenate([compiled(fitted, batch) for batch in batches])[: len(features)]

    return in_batches


def traceable(name: str) -> Head:
    """For export. `auto` cannot be fitted under a trace, so only its `score` is of use."""
    return Head(propagation.fit_linear, propagation.score) if name == AUTO else parts.head(name)  # type: ignore[arg-type]


def restore(name: str, leaves: list[np.ndarray], ways: int, feature_size: int) -> Tree:
    """What was fitted, from its arrays in order."""
    if name == AUTO:
        return propagation.Linear(*leaves)
    example = np.ones((ways, feature_size), "f"), np.eye(ways, dtype="f")
    return jax.tree.unflatten(
        jax.tree.structure(jax.eval_shape(parts.head(name).fit, *example)), leaves
    )
