"""Margin sampling."""

import numpy as np

from ulda_jax.propagation.picking import doubt
from ulda_jax.selection.rounds import Choice, Round, candidates, class_names


def uncertainty(round_: Round) -> Choice:
    """Choose the images with the least margin between their two likeliest classes.

    Args:
        round_: The pool, and the labels so far.

    Returns:
        Up to `budget` rows of the pool.
    """
    class_names(round_, "uncertainty")
    nodes = np.argsort(-doubt(round_.graph, round_.features, round_.labels))
    return Choice(round_.graph.rows[nodes[candidates(round_)[nodes]][: round_.budget]].tolist())
