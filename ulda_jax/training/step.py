"""A run's steps, as one device sees them."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.types import DEVICE_AXIS, Episode, Tree, Views
from ulda_jax.episodes.viewing import EpisodeViews
from ulda_jax.learner import Learner, State

# No step or episode has these numbers, so their keys are free for other uses.
_SPARE, _SAMPLER, _LEARNER = 2**31 - 1, 2**31 - 2, -1


def episode_keys(seed: Tree, step: Array, episodes: Tree) -> tuple[Array, Array]:
    """Keys for each episode's sampler and views. Neither a resume nor the devices change them."""
    step_key = jax.random.fold_in(jax.random.key(seed), step)
    keys = jax.vmap(lambda i: jax.random.split(jax.random.fold_in(step_key, i)))(episodes)
    return keys[:, 0], keys[:, 1]


def first_key(seed: int) -> Array:
    return jax.random.fold_in(jax.random.key(seed), _SPARE)


def sampler_key(seed: int, number: int) -> Array:
    """For the sampler's first state (0), and for its refresh before epoch `number`, from 1."""
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), _SAMPLER), number)


class Shard(NamedTuple):
    """One device's share of a dispatch."""

    episodes: Tree  # their numbers within a step
    drawn: Tree  # indices [steps, episodes, ways, examples], or when streaming, those images
    sources: Tree  # [steps, episodes, ways, K]
    stop: Tree  # whether this device's host was asked to stop


class Stepper(NamedTuple):
    views: Views
    learner_at: Callable[[Tree], Learner]  # a learning rate

    def episodes(self, seed: Tree, step: Array, numbers: Array, images: Array) -> Episode:
        keys = episode_keys(seed, step, numbers)[1]
        if not isinstance(self.views, EpisodeViews):
            return jax.vmap(self.views)(keys, images)
        shared = episode_keys(seed, step, jnp.array([_SPARE]))[0][0]
        return jax.vmap(self.views, (0, 0, None))(keys, images, shared)

    def dispatch(
        self,
        state: State,
        seed: Array,
        steps: Array,
        rates: Array,
        pool: Tree,
        shard: Shard,
        axis_name: str | None = DEVICE_AXIS,
    ) -> tuple[State, Tree, Array]:
        """Take all of `steps`. Returns the state, each step's metrics, and whether to stop.

        With no `axis_name`, `shard` holds every episode.
        """

        def one_step(state: State, inputs: Tree) -> tuple[State, Tree]:
            step, rate, drawn, sources = inputs
            images = drawn if pool is None else pool[drawn]
            episodes = self.episodes(seed, step, shard.episodes, images)
            key = episode_keys(seed, step, jnp.array([_LEARNER]))[0][0]
            learner = replace(self.learner_at(rate), axis_name=axis_name)
            return learner.step(state, episodes, key, sources)

        inputs = (steps, rates, shard.drawn, shard.sources)
        if len(steps) > 1:
            state, metrics = jax.lax.scan(one_step, state, inputs)
        else:
            # Inside a loop, even of one turn, XLA's CPU backend runs the gradients of stock
            # convolutions as scalar code, dozens of times slower.
            state, metrics = one_step(state, jax.tree.map(lambda x: x[0], inputs))
            metrics = jax.tree.map(lambda x: x[None], metrics)
        return state, metrics, jax.lax.pmax(shard.stop, DEVICE_AXIS)
