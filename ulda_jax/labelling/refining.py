"""Fitting a head to part of the labels, and letting unlabelled images shape it."""

from collections.abc import Callable

import jax
import numpy as np

from ulda_jax import propagation
from ulda_jax.labelling.head_fits import AUTO, HeadFit
from ulda_jax.propagation import Graph
from ulda_jax.propagation.auto import class_folds
from ulda_jax.recipes import parts

_MOST_A_CLASS = 30
_MOST_IN_ALL = 300  # an SVM's time grows with the cube of its examples
_QUERIES = 64  # they are padded to a multiple of this, so that folds share one compilation

Refit = Callable[[np.ndarray, Graph | None, np.ndarray], np.ndarray]
"""From a mask of the labels to keep, a graph and some queries, to the queries' logits."""


def refitter(
    head: str,
    features: np.ndarray,
    labels: np.ndarray,
    *,
    spread: float | None = None,
    pool: np.ndarray | None = None,
) -> Refit:
    """With the `pool` that the graph's rows index, a head other than `auto` is refined."""
    ways = labels.max() + 1
    compiled = None if head == AUTO else jax.jit(parts.head(head).__call__)

    def refit(keep: np.ndarray, graph: Graph | None, queries: np.ndarray) -> np.ndarray:
        present, numbers = np.unique(labels[keep], return_inverse=True)
        logits = np.full((len(queries), ways), -np.inf, np.float32)
        if len(present) < 2:
            logits[:, present] = 0
        elif compiled:
            support = _support(features, labels, keep, graph, pool)
            padded = np.pad(queries, ((0, -len(queries) % _QUERIES), (0, 0)), "edge")
            logits[:, present] = np.asarray(compiled(*support, padded))[: len(queries), present]
        else:
            linear = propagation.fit_auto(graph, features[keep], numbers, spread=spread).linear
            logits[:, present] = propagation.score(linear, queries)
        return logits

    return refit


def refined(
    head: str,
    plain: HeadFit,
    features: np.ndarray,
    labels: np.ndarray,
    graph: Graph,
    pool: np.ndarray,
) -> HeadFit:
    """`head` refined, or else `plain`, whichever predicts the same held-out labels better."""
    folds, everything = class_folds(labels), np.arange(len(labels))
    rows = np.concatenate([everything[:0], *folds])

    def held_out(pool: np.ndarray | None) -> np.ndarray:
        refit = refitter(head, features, labels, pool=pool)
        logits = [refit(~np.isin(everything, fold), graph, features[fold]) for fold in folds]
        return np.concatenate([plain.logits[:0], *logits])

    before, after = held_out(None), held_out(pool)
    if np.sum(after.argmax(axis=1) == labels[rows]) < np.sum(before.argmax(axis=1) == labels[rows]):
        return plain
    part = parts.head(head)
    fitted = jax.jit(part.fit)(*_support(features, labels, everything >= 0, graph, pool))
    return HeadFit(
        fitted, np.asarray(jax.jit(part.score)(fitted, features)), rows, after, 0.0, True
    )


def _support(
    features: np.ndarray,
    labels: np.ndarray,
    keep: np.ndarray,
    graph: Graph | None,
    pool: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The kept labels, and a sample of the pool as `auto` labels it. Zero targets pad to one shape.

    The sample runs from each class's surest image to its least sure: the surest alone would
    shrink a class to its core.
    """
    identity = np.eye(labels.max() + 1, dtype=np.float32)
    targets = identity[labels] * keep[:, None]
    if pool is None or graph is None:
        return features, targets
    nodes = np.asarray(pool[graph.rows])
    logits = refitter(AUTO, features, labels)(keep, graph, nodes)
    guessed, by_sureness = logits.argmax(axis=1), np.argsort(-logits.max(axis=1))
    each = int(np.clip(_MOST_IN_ALL // len(identity), 5, _MOST_A_CLASS))
    members = (by_sureness[guessed[by_sureness] == label] for label in range(len(identity)))
    adopted = np.concatenate([rows[:: len(rows) // each + 1] for rows in members])
    padding = (0, each * len(identity) - len(adopted)), (0, 0)
    return (
        np.pad(np.concatenate([features, nodes[adopted]]), padding, "edge"),
        np.pad(np.concatenate([targets, identity[guessed[adopted]]]), padding),
    )
