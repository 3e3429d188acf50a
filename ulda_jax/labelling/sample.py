"""Which images an audit's answers are a random sample of, and which answers are missing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # which loads `special` only when it is used

from ulda_jax.labels.answers import Answers

_EVIDENCE = 10.0  # the log likelihood ratio past which answers are taken to follow our order


class Sample(NamedTuple):
    names: list[str]
    missing: set[str]  # those of them that have no answer
    ours: int  # how many we drew. The user drew those after, or a release with no history did


def find_sample(order: Sequence[str], answers: Answers) -> Sample:
    """Work out what was drawn, from where the audit's answers lie in its order.

    Our audit is the front of `order`. It may stop anywhere, but an image that was passed over, or
    that has joined the folder since, is still part of it. Answers from elsewhere in the order are
    another's sample, of which every row that was left blank is part.
    """
    answered = {entry.name for entry in answers.entries}
    reached, has_row = (
        np.array([name in some for name in order], bool)
        for some in (answered | answers.skipped, answers.events)
    )
    if not len(ends := np.flatnonzero(reached) + 1):
        return Sample([], set(), 0)
    asked = np.logical_and.accumulate(has_row)
    front = ends[-1] if asked[ends[-1] - 1] else _front(ends, len(order))
    foreign = bool(front < ends[-1])
    drawn = (np.arange(len(order)) < front) | reached | (foreign & has_row & ~asked)
    names = [order[place] for place in np.flatnonzero(drawn).tolist()]
    return Sample(names, set(names) - answered, int(front))


def _front(ends: np.ndarray, size: int) -> int:
    """Where the answers stop being dense, or 0 if they lie evenly."""

    def fit(count: np.ndarray | int, among: np.ndarray | int) -> np.ndarray:
        share = count / np.maximum(among, 1)
        return -among * (scipy.special.entr(share) + scipy.special.entr(1 - share))

    within, total = np.arange(len(ends)) + 1, len(ends)
    gains = fit(within, ends) + fit(total - within, size - ends) - fit(total, size)
    gains *= within / ends > total / size
    return int(ends[gains.argmax()]) if gains.max() > _EVIDENCE else 0
