"""The head `auto`: labels spread over the graph, or alone, whichever predicts them better."""

from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ulda_jax._base.errors import UldaError
from ulda_jax.propagation.graph import Graph, positions
from ulda_jax.propagation.linear import TINY, Features, Linear, fit_linear, ridge, score
from ulda_jax.propagation.spreading import NodeValues, class_shares, diffuse, sources

Labels = Int[np.ndarray, " images"]
HeldOut = Float[np.ndarray, "held_out ways"]

_SMALLEST_GRAPH = 20
_DISTILLING_PENALTY = 0.002  # for each node
_SPREADS = np.arange(11) / 10
# Held-out labels understate the graph: a suggested label is often the only one in its group.
USUAL_SPREAD, _PRIOR_STRENGTH = 0.9, 30.0
# Of the log of a class's share, with two classes. Bayes' rule would weigh it several times as much,
# and then hardly ever predict a class that is both rare and hard to see.
_RARITY = 0.06


class Fit(NamedTuple):
    """A classifier, and for the labelled `rows` the `logits` of fits that did not see them."""

    linear: Linear
    rows: Int[np.ndarray, " held_out"]
    logits: HeldOut
    spread: float  # the weight that went to the graph: 0 is the linear head alone


def fit_auto(
    graph: Graph | None, features: Features, labels: Labels, *, spread: float | None = None
) -> Fit:
    """Fit a classifier to a few labels, with the help of the unlabelled images.

    It blends a classifier distilled from `spread_labels` with `fit_linear` on the labels alone.
    The graph is presumed to help, until held-out labels show that it does not. Both treat the
    classes as equally common, so a class that is rare in the pool is then set back a little.

    Args:
        graph: Of the unlabelled pool. Without one, the result is the linear head.
        features: Of the labelled images, which need not be in the pool.
        labels: Their classes, numbered from 0 with none missing. One image a class is enough.
        spread: The graph's weight, if it is known already. Then no label is held out.

    Returns:
        The fit, whose `linear` is for `score`.

    >>> from ulda_jax.propagation import neighbour_graph
    >>> pool = np.repeat(np.eye(2), 50, axis=0) + np.random.default_rng(0).normal(0, 0.02, (100, 2))
    >>> fit = fit_auto(neighbour_graph(pool), pool[[0, 99]], np.array([0, 1]))
    >>> np.bincount(score(fit.linear, pool).argmax(axis=1))
    array([50, 50])
    """
    features, labels = np.asarray(features, np.float32), np.asarray(labels)
    if len(features) != len(labels) or set(labels) != set(range(max(len(set(labels)), 2))):
        raise UldaError("Give each image a label, with 2 or more classes numbered from 0.")
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    folds = class_folds(labels) if spread is None else []
    rows = np.concatenate([np.zeros(0, int), *folds])

    def held_out(fits: list[Linear]) -> HeldOut:
        logits = [score(fit, features[fold]) for fit, fold in zip(fits, folds, strict=True)]
        return np.concatenate([targets[:0], *logits])

    fit_alone = partial(fit_linear, scales=graph.scales if graph else 1.0)
    alone = fit_alone(features, targets)
    alone_logits = held_out(
        [fit_alone(np.delete(features, f, axis=0), np.delete(targets, f, axis=0)) for f in folds]
    )
    if graph is None or len(graph.rows) < _SMALLEST_GRAPH:
        return Fit(alone, rows, alone_logits, 0.0)

    entries = sources(graph, features)
    # Diffusion is linear, so a fold's part in the whole can be found once and taken away.
    mass = diffuse(graph, entries @ targets)
    without = []
    for fold in folds:
        rest, classes = mass.copy(), np.unique(labels[fold])
        rest[:, classes] -= diffuse(graph, entries[:, fold] @ targets[fold][:, classes])
        without.append(graph.lift(distil(graph, rest.clip(0))))
    graph_logits = held_out(without)
    weight = _best_spread(graph_logits, alone_logits, targets[rows]) if spread is None else spread

    def blend(with_graph: np.ndarray, without_graph: np.ndarray) -> np.ndarray:
        return weight * with_graph + (1 - weight) * without_graph

    weights, bias = map(blend, graph.lift(distil(graph, mass)), alone)
    rarity = _rarity(graph, features, labels)
    logits = blend(graph_logits, alone_logits) + rarity
    return Fit(Linear(weights, bias + rarity), rows, logits, weight)


def _rarity(graph: Graph, features: Features, labels: Labels) -> Float[np.ndarray, " ways"]:
    """What to add to each class's logit. Its shares of the labels and of the pool both err."""
    places, counts = positions(graph, features), np.bincount(labels)
    blocks = np.array_split(positions(graph), len(graph.rows) // 512 + 1)
    nearest = np.concatenate([(block @ places.T).argmax(axis=1) for block in blocks])
    logs = np.log(counts * (np.bincount(labels[nearest], minlength=len(counts)) + 1)) / 2
    return (_RARITY / (len(counts) - 1) ** 0.5 * (logs - logs.mean())).astype(np.float32)


def class_folds(labels: Labels) -> list[Labels]:
    """No fold takes all of a class, so a class's only example is in none."""
    by_class = np.argsort(labels, kind="stable")
    rows = by_class[np.bincount(labels)[labels[by_class]] > 1]
    count = min(len(rows), int(np.clip(1000 // len(labels), 3, 10)))
    return [rows[start::count] for start in range(count)]


def distil(graph: Graph, mass: NodeValues) -> Linear:
    """A classifier of the graph's coordinates: they are fewer than the features, and less noisy."""
    shares = class_shares(mass)
    return ridge(graph.coordinates, shares, _DISTILLING_PENALTY * len(shares))


def _best_spread(with_graph: HeldOut, alone: HeldOut, targets: HeldOut) -> float:
    """The least held-out squared error, under a prior that a few labels can move only a little.

    Each class counts the same. The labels of one class alone are no evidence: a head that
    overlooks the others would do best on them.
    """
    counts = targets.sum(axis=0)
    tested = np.count_nonzero(counts)
    if tested < 2:
        return USUAL_SPREAD
    weights = 1 / (tested * targets @ counts)
    evidence = (tested - 1) / (len(counts) - 1) / np.square(weights).sum()
    blends = (spread * with_graph + (1 - spread) * alone for spread in _SPREADS)
    errors = np.array([weights @ np.square(blend - targets).sum(axis=1) for blend in blends])
    prior = _PRIOR_STRENGTH * (_SPREADS - USUAL_SPREAD) ** 2
    return float(_SPREADS[np.argmin(evidence * np.log(errors + TINY) + prior)])
