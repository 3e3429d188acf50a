"""The default way of choosing images."""

from ulda_jax.propagation.picking import next_rows
from ulda_jax.selection.rounds import Choice, Round


def auto(round_: Round) -> Choice:
    """Choose the centres of the clusters that no label covers, by `propagation.next_rows`.

    Args:
        round_: The pool, and the labels so far.

    Returns:
        Up to `budget` rows of the pool.
    """
    known = round_.graph, round_.features, round_.labels
    return Choice(next_rows(*known, round_.budget, excluded=round_.excluded, seed=round_.seed))
