"""Choosing images by Stein variational gradient descent."""

import jax
import numpy as np

from ulda_jax._base.lengths import unit
from ulda_jax.geometry.stein import summarise
from ulda_jax.selection.rounds import Choice, Round, candidates, generator

_MOST_SUMMARISED = 2000
_summarise = jax.jit(summarise, static_argnums=2)


def svgd(round_: Round) -> Choice:
    """Choose the images nearest to particles that summarise the pool, furthest from a label first.

    Args:
        round_: The pool, and the labels so far.

    Returns:
        Up to `budget` rows of the pool.
    """
    graph, free = round_.graph, candidates(round_)
    points, labelled = unit(graph.coordinates), unit(graph.project(round_.features))
    count = min(len(labelled) + round_.budget, len(points))
    sample = generator(round_).permutation(points)[: max(_MOST_SUMMARISED, count)]
    particles = np.asarray(_summarise(jax.random.key(round_.seed), sample, count))
    order = np.argsort((particles @ labelled.T).max(axis=1, initial=-1), kind="stable")
    picks = []
    for particle in particles[order][: min(round_.budget, free.sum())]:
        picks.append(np.where(free, points @ particle, -np.inf).argmax())
        free[picks[-1]] = False
    return Choice(graph.rows[picks].tolist())
