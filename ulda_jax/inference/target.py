"""How many rows to check by hand, for a table to reach a stated accuracy."""

import numpy as np
import scipy  # which loads `stats`, a slow import, only when it is used
from numpy.typing import ArrayLike

from ulda_jax._base.errors import UldaError


def rows_to_check(
    size: int, places: ArrayLike, right: ArrayLike, errors: int, *, confidence: float = 0.9
) -> int:
    """Find the fewest rows, from the front of a queue, whose checking leaves few enough errors.

    The check falls short only if it stops before the queue's last `errors + 1` wrong rows. How
    many of those a random sample holds is hypergeometric, so the guarantee is exact. It rests on
    no probability being calibrated: a good order only makes the answer smaller.

    Args:
        size: The number of rows, queued without regard to the sample, the least sure first.
        places: Where in the queue the rows of the random sample stand, from 0.
        right: For each of those 1, 0, or NaN for unanswered, which counts as wrong.
        errors: How many wrong rows may remain.
        confidence: The chance, over samples, that no more remain.

    Returns:
        How many rows to check. If the sample is too small to vouch for any, all but `errors`.

    >>> places = np.arange(0, 1000, 5)
    >>> rows_to_check(1000, places, places >= 100, errors=50)
    66
    """
    if errors < 0 or not 0 < confidence < 1:
        raise UldaError("Give errors of 0 or more, and a confidence between 0 and 1.")
    places, most = np.asarray(places, int), max(size - errors, 0)
    if not most or not len(places):
        return most
    wrong = np.sort(places[np.asarray(right, float) != 1])[::-1]
    chances = scipy.stats.hypergeom.cdf(np.arange(len(wrong) + 1), size, errors + 1, len(places))
    allowed = np.count_nonzero(chances <= 1 - confidence) - 1  # of the sample's errors may remain
    if allowed < 0:
        return most
    return min(int(wrong[allowed]) + 1, most) if allowed < len(wrong) else 0
