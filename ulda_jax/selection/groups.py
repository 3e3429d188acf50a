"""Spreading a round's picks over the user's groups: sites, plates, patients or days."""

import numpy as np

from ulda_jax._base.lengths import unit
from ulda_jax.selection.rounds import Round, generator

_MOST_CANDIDATES = 5000


def cover_groups(round_: Round, picks: list[int]) -> list[int]:
    """Swap picks until no group lacks an image while another has one to spare.

    The swap between the two images that are most alike comes first, so that the picks still stand
    for what they were chosen for. Excluded rows count as their group's.
    """
    graph, rows = round_.graph, np.array(picks, int)
    groups = np.unique(np.asarray(round_.groups), return_inverse=True)[1]
    taken = np.concatenate([rows, np.array(round_.excluded, int)])
    counts = np.bincount(groups[taken], minlength=groups.max() + 1)
    free = (counts[groups] == 0) & ~np.isin(graph.duplicates, graph.duplicates[taken])
    others = _evenly(generator(round_).permutation(np.flatnonzero(free)), groups)
    if not len(rows) or not len(others):
        return picks
    ours, theirs = (unit(graph.project(round_.pool[x])) for x in (rows, others))
    likeness = ours @ theirs.T
    while True:
        likeness[counts[groups[rows]] < 2] = -np.inf
        pick, other = np.unravel_index(likeness.argmax(), likeness.shape)
        if likeness[pick, other] == -np.inf:
            return rows.tolist()
        counts[groups[rows[pick]]] -= 1
        rows[pick] = new = others[other]
        counts[groups[new]] += 1
        likeness[:, groups[others] == groups[new]] = -np.inf
        likeness[:, graph.duplicates[others] == graph.duplicates[new]] = -np.inf


def _evenly(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The first few of `rows` from each group, so that a small group is not left out."""
    rows = rows[np.argsort(groups[rows], kind="stable")]
    ranks = np.arange(len(rows)) - np.searchsorted(groups[rows], groups[rows])
    return np.sort(rows[np.argsort(ranks, kind="stable")[:_MOST_CANDIDATES]])
