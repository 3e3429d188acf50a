"""Choosing images at random: what the other ways must beat."""

from ulda_jax.selection.rounds import Choice, Round, candidates, generator


def random(round_: Round) -> Choice:
    """Choose evenly among the distinct images.

    Args:
        round_: The pool, and the labels so far.

    Returns:
        Up to `budget` rows of the pool.
    """
    rows = round_.graph.rows[candidates(round_)]
    return Choice(generator(round_).permutation(rows)[: round_.budget].tolist())
