"""How many of the rows that nobody has answered are a yes, going by a random sample.

A figure is then what is known plus this estimate for the rest. It is never below what people have
answered, and the parts of a folder add up to the whole.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ulda_jax.inference.proportions import Estimate
from ulda_jax.inference.stratified import lower_bound


class _Counts(NamedTuple):
    """Each is `[groups, strata]`."""

    size: np.ndarray
    drawn: np.ndarray
    yes: np.ndarray  # of those drawn
    no: np.ndarray
    known_yes: np.ndarray  # drawn or not
    unanswered: np.ndarray


def _count(
    answers: np.ndarray, drawn: np.ndarray, strata: np.ndarray, groups: np.ndarray
) -> _Counts:
    shape = groups.max(initial=0) + 1, strata.max(initial=0) + 1
    kinds = np.where(np.isnan(answers), 2, answers == 1) + 3 * drawn  # no, yes, unanswered; drawn
    cells = np.ravel_multi_index((groups, strata, kinds), (*shape, 6))
    n = np.bincount(cells, minlength=6 * shape[0] * shape[1]).reshape(*shape, 6).astype(float)
    return _Counts(
        n.sum(2), n[..., 3:].sum(2), n[..., 4], n[..., 3], n[..., 1::3].sum(2), n[..., 2::3].sum(2)
    )


def _arrays(
    answers: ArrayLike, drawn: ArrayLike, strata: ArrayLike, groups: ArrayLike
) -> list[np.ndarray]:
    given = (
        np.asarray(answers, np.float32),
        np.asarray(drawn, bool),
        np.asarray(strata),
        np.asarray(groups),
    )
    return list(np.broadcast_arrays(*given))


def unanswered_bounds(
    answers: ArrayLike, drawn: ArrayLike, strata: ArrayLike = 0, groups: ArrayLike = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Bound how many of the unanswered rows are a yes, in each group.

    Rows that were answered outside the sample may have been chosen in any way. They only reduce
    what is left to estimate. A stratum from which nothing was drawn may hold anything.

    Args:
        answers: For each row 1, 0, or NaN if it is not answered.
        drawn: Which rows are in the sample, answered or not.
        strata: A number from 0 for each row. Within one, each row was as likely to be drawn.
        groups: A number from 0 for each row. A group's bounds rest on its own rows alone.

    Returns:
        The low and the high ends of 95% intervals, as numbers of rows.

    >>> answers = np.r_[np.arange(100) % 10 == 0, [np.nan] * 900]
    >>> [int(x[0]) for x in unanswered_bounds(answers, np.arange(1000) < 100)]
    [43, 165]
    """
    n = _count(*_arrays(answers, drawn, strata, groups))
    size = np.where(n.drawn > 0, n.size, 0)
    total, unseen = size.sum(axis=1), (n.size - n.drawn) / (n.size - 1).clip(1)
    weights = size / total.clip(1)[:, None]
    both = [np.r_[x, x] for x in (weights, n.drawn, unseen)]
    yes, no = np.split(lower_bound(both[0], np.r_[n.yes, n.no], *both[1:]), 2)
    known, most = ((x * (n.drawn > 0)).sum(axis=1) for x in (n.known_yes, n.unanswered))
    low, high = ((x * total - known).clip(0, most) for x in (yes, 1 - no))
    return low, high + n.unanswered.sum(axis=1) - most


def unanswered_rates(
    answers: ArrayLike,
    drawn: ArrayLike,
    guesses: ArrayLike,
    strata: ArrayLike = 0,
    groups: ArrayLike = 0,
) -> np.ndarray:
    """Estimate each unanswered row's part in the count that `unanswered_bounds` brackets.

    Args:
        answers: As for `unanswered_bounds`.
        drawn: The same.
        guesses: A model's probability of a yes for each row. The sample corrects their level.
        strata: As for `unanswered_bounds`.
        groups: The same. A group with few answers leans on the others.

    Returns:
        A number for each row, 0 where it is answered. Any set of rows has their sum as its count.
    """
    answers, drawn, strata, groups = _arrays(answers, drawn, strata, groups)
    n, blank = _count(answers, drawn, strata, groups), np.isnan(answers)
    guesses = (np.asarray(guesses) + 1e-6) * blank
    cells = np.ravel_multi_index((groups, strata), n.size.shape)
    guessed = np.bincount(cells, guesses, n.size.size).reshape(n.size.shape)

    def rate(n: _Counts, prior: np.ndarray, weight: float) -> np.ndarray:
        seen = n.yes + n.no
        own = ((n.size * n.yes / seen.clip(1) - n.known_yes) / n.unanswered.clip(1)).clip(0, 1)
        return (seen * own + weight * prior) / (seen + weight)

    pooled = _Counts(*(x.sum(axis=0) for x in n))
    rates = rate(n, rate(pooled, guessed.sum(axis=0) / pooled.unanswered.clip(1), 1e-3), 1.0)
    return guesses * (rates * n.unanswered / guessed.clip(1e-12)).ravel()[cells]


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Take one figure from another, where the two rest on different images.

    Args:
        first: A figure with its 95% interval.
        second: The one to take from it.

    Returns:
        Their difference, with Newcombe's interval.

    >>> [round(x, 2) for x in difference(Estimate(0.5, 0.47, 0.6), Estimate(0.2, 0.2, 0.24))]
    [0.3, 0.25, 0.4]
    """
    value = first.value - second.value
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, float(value - below), float(value + above))
