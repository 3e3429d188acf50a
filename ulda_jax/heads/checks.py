"""Checking that a head is what it says."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ulda_jax._base.errors import UldaError


def check_inductive(score: Callable[[np.ndarray], Any], queries: np.ndarray) -> None:
    """Refuse a `score(queries) -> logits` whose rows change when other queries are replaced."""
    half = len(queries) // 2
    if not half:
        return
    logits = np.asarray(score(queries))
    tolerance = 1e-4 * np.abs(logits[np.isfinite(logits)]).max(initial=0)
    for kept, stand_in in ((np.s_[:half], 0), (np.s_[half:], -1)):
        crowd = np.repeat(queries[[stand_in]], len(queries), axis=0)
        crowd[kept] = queries[kept]
        among_others = np.asarray(score(crowd))[kept]
        if not np.allclose(among_others, logits[kept], rtol=0, atol=tolerance, equal_nan=True):
            raise UldaError(
                "This head's logits for one query depend on the other queries, so it is "
                "transductive. Make it a TransductiveHead(classify), which training and "
                "evaluation take."
            )
