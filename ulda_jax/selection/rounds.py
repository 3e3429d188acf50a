"""What every way of choosing images is given, and what it gives back."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Shaped

from ulda_jax._base.errors import UldaError
from ulda_jax.propagation.graph import Graph
from ulda_jax.propagation.linear import Features
from ulda_jax.propagation.picking import free_nodes

State = dict[str, Any]
"""What a method keeps from one round for the next, ready for JSON."""


class Round(NamedTuple):
    """A request for images to label, with all that is known so far.

    Attributes:
        pool: The features of the images to choose among. It may be a memory map.
        graph: From `propagation.neighbour_graph(pool)`.
        features: Of the images labelled so far, which need not be in the pool.
        labels: Their classes, or for tags a column each of 1, 0 and NaN for not answered.
        budget: How many images to choose.
        excluded: Rows of the pool that are labelled, skipped or otherwise not to be chosen. Nor
            are their near-duplicates.
        seed: Decides the clustering and any draws.
        groups: Each row's site, plate or patient, if the picks are to cover those.
        names: For IWAL, which refers to images across rounds: those of the pool's rows, then
            those of the labelled images.
        state: From the last round's `Choice`.
    """

    pool: Features
    graph: Graph
    features: Features
    labels: Shaped[np.ndarray, "images ..."]
    budget: int
    excluded: Sequence[int] = ()
    seed: int = 0
    groups: Shaped[np.ndarray, " rows"] | None = None
    names: Sequence[str] = ()
    state: State | None = None


class Choice(NamedTuple):
    """The images to label next.

    Attributes:
        rows: Of the pool, the most useful first. No two are near-duplicates.
        state: To pass to the next `Round`, if the method keeps any.
    """

    rows: list[int]
    state: State | None = None


Method = Callable[[Round], Choice]


def generator(round_: Round) -> np.random.Generator:
    return np.random.default_rng([round_.seed, len(round_.labels)])


def candidates(round_: Round) -> Bool[np.ndarray, " nodes"]:
    return free_nodes(round_.graph, round_.features, round_.excluded)


def class_names(round_: Round, method: str) -> list[str]:
    """Each label as text, for a method that needs two classes. A set of tags is a class."""
    labels = np.asarray(round_.labels)
    names = [str(x) if labels.ndim == 1 else str(np.flatnonzero(x == 1)) for x in labels]
    if len(set(names)) < 2:
        raise UldaError(
            f"The method {method} needs labels for 2 or more classes, not {len(set(names))}. "
            "Start with auto."
        )
    return names
