"""Which images an audit's answers are a random sample of, and which answers are missing."""

from typing import NamedTuple

import numpy as np
import scipy  # which loads `special` only when it is used
from jaxtyping import Bool, Int

Flags = Bool[np.ndarray, " images"]

_EVIDENCE = 10.0  # the log likelihood ratio past which answers are taken to follow our order


class Sample(NamedTuple):
    rows: Int[np.ndarray, " drawn"]  # answered or not
    frame: Flags  # the images that could have been drawn
    foreign: bool  # whether any was drawn by the user or by an earlier release


def find_sample(
    order: Int[np.ndarray, " images"], answered: Flags, blank: Flags, skipped: Flags, old: Flags
) -> Sample:
    """Work out what was drawn, from where the answers lie in the audit's order.

    Our audit is the front of `order`. It may stop anywhere, but an image that was passed over, or
    that has joined the folder since, is still part of it. Answers from elsewhere in the order are
    another's sample. Those were drawn among the unlabelled images, so not among the `old` labels.

    Args:
        order: Every row, in the order in which the audit asks.
        answered: The images with an audit's answer.
        blank: Those that an audit has asked for, with no answer.
        skipped: Those of them that the user chose not to answer.
        old: Those with a label from before the history began.

    Returns:
        The sample.
    """
    reached, places = (answered | skipped)[order], np.arange(len(order))
    asked = np.logical_and.accumulate((answered | blank)[order])
    ends = np.flatnonzero(reached) + 1
    front = ends[-1] if asked[ends[-1] - 1] else _front(ends, len(order))
    foreign = bool(front < ends[-1])
    drawn = (places < front) | reached | (foreign & blank[order] & ~asked)
    frame = ~(old & foreign)
    return Sample(order[drawn & frame[order]], frame, foreign)


def _front(ends: np.ndarray, size: int) -> int:
    """Where the answers stop being dense, or 0 if they lie evenly."""

    def fit(count: np.ndarray | int, among: np.ndarray | int) -> np.ndarray:
        share = count / np.maximum(among, 1)
        return -among * (scipy.special.entr(share) + scipy.special.entr(1 - share))

    within, total = np.arange(len(ends)) + 1, len(ends)
    gains = fit(within, ends) + fit(total - within, size - ends) - fit(total, size)
    gains *= within / ends > total / size
    return int(ends[gains.argmax()]) if gains.max() > _EVIDENCE else 0
