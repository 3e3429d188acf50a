"""IWAL on a pool of images, a batch of queries at a time. docs/formats.md describes its state."""

from collections.abc import Sequence

import numpy as np
import scipy  # which loads `special` only when it is used

from ulda_jax._base.errors import UldaError
from ulda_jax._base.lengths import unit
from ulda_jax.geometry.clustering import compress, kmeans
from ulda_jax.selection.rounds import Choice, Round, State, class_names, generator
from ulda_jax.selection.version_space import VersionSpace

_HYPOTHESES = 64
_SHARPNESS = 10.0
_MOST_DRAWS_PER_QUERY = 200
_LEAST_PROBABILITY = 0.05  # bounds the weights, and fills the budget when all hypotheses agree


class _Hypotheses:
    """Prototypes of the first labels, each set with random weights and half of the features."""

    def __init__(self, support: np.ndarray, labels: list[str], seed: int) -> None:
        self.classes = sorted(set(labels))
        random = np.random.default_rng(seed)
        self._masks = random.random((_HYPOTHESES, 1, support.shape[1])) < 0.5
        weights = random.exponential(size=(_HYPOTHESES, 1, len(labels)))
        weights = weights * np.equal.outer(self.classes, labels)
        self._prototypes = unit(weights @ (support * self._masks))

    def losses(self, point: np.ndarray) -> np.ndarray:
        """[hypotheses, classes]: one minus the probability of each class."""
        cosines = (unit(point * self._masks) * self._prototypes).sum(axis=-1)
        return 1 - scipy.special.softmax(_SHARPNESS * cosines, axis=-1)


def iwal(round_: Round, clusters: int = 1, scale: float | None = None) -> Choice:
    """Learn from the last round's answers, prune, and query where the hypotheses left disagree.

    Args:
        round_: The pool, which must be the same in every round, the labels so far, their names,
            and the last round's state.
        clusters: How many to split the pool into. Each has its own version space.
        scale: Multiplies the bound. It is kept for later rounds, and is 1 until it is given.

    Returns:
        Up to `budget` rows of the pool, and the state for the next round.
    """
    size = len(round_.pool)
    labels = dict(zip(round_.names[size:], class_names(round_, "iwal"), strict=True))
    points = unit(compress(unit(np.concatenate([round_.pool, round_.features])), fit_on=size))
    point_of = dict(zip(round_.names, points, strict=True))
    fresh = _stored([VersionSpace.start(_HYPOTHESES)] * min(clusters, size))
    state: State = {"seed": round_.seed, "first_labels": labels, "round": 0, "queries": []}
    state.update({"scale": 1.0, "learners": fresh}, **round_.state or {})
    state["scale"] = scale or state["scale"]
    first: dict[str, str] = state["first_labels"]
    if lost := [name for name in first if name not in point_of]:
        raise UldaError(
            f"IWAL started from the label of {lost[0]}. Give every earlier table again."
        )
    support = np.array([point_of[name] for name in first])
    hypotheses = _Hypotheses(support, list(first.values()), state["seed"])
    spaces = [
        VersionSpace(**x | {name: np.array(x[name]) for name in ("weighted_losses", "alive")})
        for x in state["learners"]
    ]
    for query in (query for query in state["queries"] if query["round"] == state["round"]):
        # A class that no hypothesis knows costs them all the same, as does a missing answer.
        if (label := labels.get(query["labelled_as"])) in hypotheses.classes:
            losses = hypotheses.losses(point_of[query["path"]])[:, hypotheses.classes.index(label)]
            cluster = query["cluster"]
            spaces[cluster] = spaces[cluster].after_label(losses, query["probability"])
    spaces = [space.pruned(state["scale"]) for space in spaces]

    assigned = kmeans(points[:size], len(spaces), state["seed"])[1]
    picks, queries = _query(round_, points, hypotheses, spaces, assigned)
    number = state["round"] + 1
    queries = state["queries"] + [query | {"round": number} for query in queries]
    return Choice(picks, state | {"round": number, "queries": queries, "learners": _stored(spaces)})


def _stored(spaces: Sequence[VersionSpace]) -> list[State]:
    return [{k: np.asarray(v).tolist() for k, v in space._asdict().items()} for space in spaces]


def _query(
    round_: Round,
    points: np.ndarray,
    hypotheses: _Hypotheses,
    spaces: list[VersionSpace],
    assigned: np.ndarray,
) -> tuple[list[int], list[State]]:
    """Draw from the clusters in turn until the budget is spent, counting the draws in `spaces`.

    Drawing with replacement keeps the weighted risk unbiased. A repeat or a near-duplicate takes
    the label of the image already asked for, and costs nothing.
    """
    random, clusters, duplicates = generator(round_), np.unique(assigned), round_.graph.duplicates
    asked = {duplicates[row]: row for row in round_.excluded}
    picks: list[int] = []
    queries = []
    for draw in range(_MOST_DRAWS_PER_QUERY * round_.budget):
        if len(picks) == round_.budget:
            break
        cluster = int(clusters[draw % len(clusters)])
        row = int(random.choice(np.flatnonzero(assigned == cluster)))
        disagreement = spaces[cluster].query_probability(hypotheses.losses(points[row]))
        probability = max(disagreement, _LEAST_PROBABILITY)
        spaces[cluster] = spaces[cluster].after_draw(probability)
        if random.random() < probability:
            if duplicates[row] not in asked:
                asked[duplicates[row]] = row
                picks.append(row)
            names = {"path": round_.names[row], "labelled_as": round_.names[asked[duplicates[row]]]}
            queries.append(names | {"cluster": cluster, "probability": probability})
    return picks, queries
