"""The share of a random sample that is right, with Wilson's interval."""

import math
from typing import NamedTuple

import numpy as np
import scipy  # which loads `stats`, a slow import, only when it is used
from numpy.typing import ArrayLike

from ulda_jax._base.errors import UldaError

Z = 1.959963984540054  # the normal quantile of a 95% interval


class Estimate(NamedTuple):
    """A figure and the ends of its 95% interval."""

    value: float
    low: float
    high: float


def accuracy(
    right: ArrayLike, *, population: int | None = None, clusters: ArrayLike | None = None
) -> Estimate:
    """Estimate the share that is right, from a random sample.

    The interval is Wilson's, with the correction for continuity that keeps it valid near 0 and 1.

    Args:
        right: For each image of the sample 1, 0, or NaN if it was left unanswered. The hard images
            are the ones that get skipped, so the interval allows for any answer there.
        population: How many images the sample was drawn from, if the figure is about just those.
        clusters: Each image's burst, site or patient, if the figure is about new ones. Images that
            are right or wrong together count as fewer.

    Returns:
        Fractions.

    >>> [round(x, 2) for x in accuracy([1] * 45 + [0] * 5)]
    [0.9, 0.77, 0.96]
    """
    right = np.asarray(right, float)
    if np.isnan(right).all():
        raise UldaError("An accuracy needs one or more answers.")
    size, value = len(right), float(np.nanmean(right))
    least, most = int(np.sum(right == 1)), int(np.sum(right != 0))
    worth = size if clusters is None else _effective_size(np.nan_to_num(right, nan=value), clusters)
    low = _wilson(math.floor(least * worth / size), worth).low
    high = _wilson(math.ceil(most * worth / size), worth).high
    if population:  # the sample's own images are known
        low, high = max(low, least / population), min(high, 1 - (size - most) / population)
    return Estimate(value, min(float(low), value), max(float(high), value))


def _wilson(count: int, size: int) -> "scipy.stats._common.ConfidenceInterval":
    return scipy.stats.binomtest(count, size).proportion_ci(method="wilsoncc")


def _effective_size(right: np.ndarray, clusters: ArrayLike) -> int:
    """How many independent images would say as much: at worst, about one for each cluster."""
    members = np.unique(clusters, return_inverse=True)[1]
    size, count = len(right), members.max() + 1
    if count in (1, size):
        return count
    worst = np.square(np.bincount(members)).sum() / size
    between = np.square(np.bincount(members, right - right.mean())).sum() * count / (count - 1)
    # One more error, clustered at worst: a sample with few errors cannot show how they cluster.
    effect = max((between + worst) / (size * right.var() + 1), 1)
    effect *= (scipy.stats.t.ppf(0.975, count - 1) / Z) ** 2
    return round(size / min(effect, worst))
