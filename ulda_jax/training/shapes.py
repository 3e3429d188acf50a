"""What a step's parts make of one episode's images, found without taking a step."""

from typing import NamedTuple

import jax
import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.learner import State
from ulda_jax.recipes.config import Config
from ulda_jax.training.assembly import Parts
from ulda_jax.training.step import first_key


class StepShapes(NamedTuple):
    drawn: jax.ShapeDtypeStruct  # one episode's images
    first_state: State
    episodes: int  # in a step
    images: int  # their views
    values: int  # and the numbers in them
    final_growth: float  # of a view's area, in the final epochs


def step_shapes(config: Config, parts: Parts, drawn_shape: tuple[int, ...]) -> StepShapes:
    drawn, growth = jax.ShapeDtypeStruct(drawn_shape, np.uint8), 1.0
    episode = jax.eval_shape(parts.stepper.views, jax.random.key(0), drawn)
    state = parts.stepper.learner_at(0.0).init(
        first_key(config.seed), episode.support.shape[1:], parts.network.variables
    )
    if final := parts.final_stepper:
        grown = jax.eval_shape(final.views, jax.random.key(0), drawn).support
        needed = jax.eval_shape(lambda: final.learner_at(0.0).init(first_key(0), grown.shape[1:]))
        if [x.shape for x in jax.tree.leaves(needed)] != [x.shape for x in jax.tree.leaves(state)]:
            raise UldaError(
                "final_view_size cannot be used here, since the backbone or the objective has "
                "weights that fit one size of view. Conv4 with objective=many_way has none."
            )
        growth = grown.size / episode.support.size
    sets, count = (episode.support, episode.query), config.episodes_per_step
    images, values = count * sum(map(len, sets)), count * sum(views.size for views in sets)
    return StepShapes(drawn, state, count, images, values, growth)
