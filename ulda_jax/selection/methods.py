"""The ways of choosing images, by name."""

from functools import partial

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.selection import auto, iwal, random, svgd, typiclust, uncertainty
from ulda_jax.selection.groups import cover_groups
from ulda_jax.selection.rounds import Choice, Method, Round, candidates, generator

METHODS: dict[str, Method] = {
    "auto": auto.auto,
    "typiclust": typiclust.typiclust,
    "svgd": svgd.svgd,
    "uncertainty": uncertainty.uncertainty,
    "random": random.random,
    "iwal": iwal.iwal,
    "iwal_clusters": partial(iwal.iwal, clusters=5),
}
"""Each `Method`, under the name that `--method` takes."""
WITH_STATE = ("iwal", "iwal_clusters")
"""The methods that need the last round's state, and the images' names."""
NEED_LABELS = ("uncertainty", *WITH_STATE)
"""The methods that need labels of two classes."""


def check_method(method: str, iwal_scale: float | None = None) -> None:
    """Refuse settings that `choose` would, before any image is embedded.

    Args:
        method: A name in `METHODS`.
        iwal_scale: As for `choose`.
    """
    if method not in METHODS:
        raise UldaError(f"There is no method '{method}'. Choose from {', '.join(METHODS)}.")
    if iwal_scale is not None and method not in WITH_STATE:
        raise UldaError(f"iwal_scale is for {' and '.join(WITH_STATE)}, not for {method}.")
    if iwal_scale is not None and not 0 < iwal_scale < np.inf:
        raise UldaError(f"The scale of IWAL's bound must be above 0, not {iwal_scale}.")


def choose(round_: Round, method: str = "auto", *, iwal_scale: float | None = None) -> Choice:
    """Choose the images to label next, and make them cover the round's groups.

    IWAL's picks are left as drawn, since its weights rest on their probabilities.

    Args:
        round_: The pool, and the labels so far.
        method: A name in `METHODS`.
        iwal_scale: Multiplies IWAL's bound, from this round on. Below 1, it prunes sooner.

    Returns:
        `budget` rows of the pool, unless only near-duplicates are left.

    >>> from ulda_jax.propagation import neighbour_graph
    >>> noise = np.random.default_rng(0).normal(0, 0.1, (90, 16))
    >>> pool = np.repeat(np.eye(3, 16), 30, axis=0) + noise
    >>> round_ = Round(pool, neighbour_graph(pool), pool[:1], np.array(["a"]), 2, excluded=[0])
    >>> sorted(row // 30 for row in choose(round_).rows)
    [1, 2]
    """
    check_method(method, iwal_scale)
    if method in WITH_STATE:
        return partial(METHODS[method], scale=iwal_scale)(round_)  # type: ignore[call-arg]
    graph, rows = round_.graph, METHODS[method](round_).rows
    if len(rows) < round_.budget:
        taken = graph.duplicates[[*rows, *round_.excluded]]
        rest = np.setdiff1d(graph.duplicates, [*taken, *graph.rows[~candidates(round_)]])
        rows += generator(round_).permutation(rest)[: round_.budget - len(rows)].tolist()
    return Choice(rows if round_.groups is None else cover_groups(round_, rows))
