"""Tuning a transformer's end on pretext episodes, from tokens that are computed once."""

import dataclasses
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ulda_jax import episodes, heads, objectives
from ulda_jax._base.errors import UldaError
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.types import Episode, Tree
from ulda_jax.adaptation import joining, low_rank
from ulda_jax.adaptation.recipe import DEFAULT, Recipe
from ulda_jax.adaptation.views import make_views
from ulda_jax.backbones.vit import VisionTransformer
from ulda_jax.learner import Learner, State
from ulda_jax.memory import MemoryWatch
from ulda_jax.store.model import Model

TASK = "Tuning"


def is_tunable(part: object) -> bool:
    """SigLIP is not: its features must stay beside those of its text tower."""
    network = getattr(part, "backbone", None)
    return type(network) is VisionTransformer and not network.pooled and not network.tuned


def tune(
    model: Model,
    pixels: np.ndarray,
    *,
    recipe: Recipe = DEFAULT,
    seed: int = 0,
    progress: Progress = silent,
) -> Model:
    """Give a vision transformer a second end, tuned by ULDA on some unlabelled images.

    Args:
        model: One network with a class token, such as the default.
        pixels: uint8 `[N,H,W,3]`, as the model's `preprocessing` makes them, in random order.
        recipe: The settings.
        seed: Decides the views and the episodes.
        progress: Told how far the work has come.

    Returns:
        A model with twice the features: the frozen end's, damped, and then the tuned end's.
    """
    if not is_tunable(model):
        raise UldaError("Only a vision transformer with a class token can be tuned, and only once.")
    pixels = pixels[: recipe.images]
    if len(pixels) <= (least := max(recipe.ways, recipe.neighbours)):
        raise UldaError(f"Tuning needs more than {least} images, not {len(pixels)}.")
    view_key, key = jax.random.split(jax.random.key(seed))

    def report(start: float, stop: float, done: float) -> None:
        progress(TASK, round(start + done * (stop - start)), 100)

    progress(TASK, 0, 100)
    tokens, features, made = make_views(model, pixels, recipe, view_key, partial(report, 0, 30))
    damping, typical = joining.damping(features), features.mean(axis=0)
    places = (typical - typical.mean(axis=0)) @ damping
    end = _train(model, tokens, places, recipe, key, partial(report, 30, 95))
    network: Any = model.backbone
    record = {
        **dataclasses.asdict(recipe),
        **made,
        "images": len(pixels),
        "blocks": [network.shared_blocks + 1, network.depth],
        "seed": seed,
        "base_digest": model.digest,
    }
    tuned = joining.joined(model, end, damping, pixels, record)
    progress(TASK, 100, 100)
    return tuned


def _train(
    model: Model,
    tokens: Array,
    places: np.ndarray,
    recipe: Recipe,
    key: Array,
    report: Callable[[float], None],
) -> Tree:
    """The end's parameters, after episodes in which each image is a class.

    Neighbours are found among the images' `places`.
    """
    count, ways, half = len(places), recipe.ways, recipe.steps // 2
    sampler = episodes.neighbours(episodes.pretext(count, ways), count, recipe.neighbours, 2)
    table = jnp.asarray(sampler.refresh(sampler.init(key), places, key))
    # The sampler's query is the image itself as often as it is any one neighbour.
    nearby_share = recipe.neighbour_share * (recipe.neighbours + 1) / recipe.neighbours
    head = heads.transformed(heads.cosine(), power=1.0)  # centred on the step's support
    backbone, variables = low_rank.trainable_end(model, recipe.rank, key)
    learner = Learner(
        backbone,
        objectives.many_way(head, initial_scale=1 / recipe.temperature),
        optax.adam(optax.linear_schedule(recipe.learning_rate, 0, recipe.steps - half, half)),
    )

    @partial(jax.jit, donate_argnums=0)
    def step(state: State, tokens: Array, table: Array, key: Array) -> State:
        keys, labels = jax.random.split(key, 5), jnp.arange(ways)
        own, nearby = sampler.draw(table, keys[0]).T
        queried = jnp.where(jax.random.bernoulli(keys[1], nearby_share, (ways,)), nearby, own)
        first = jax.random.randint(keys[2], (ways,), 0, recipe.views)
        second = (first + jax.random.randint(keys[3], (ways,), 1, recipe.views)) % recipe.views
        support = tokens[-1 if recipe.plain_support else first, own]
        query = tokens[second, queried]
        episode = Episode(support, jnp.eye(ways), query, labels, jnp.zeros_like(labels))
        return learner.step(state, jax.tree.map(lambda x: x[None], episode), keys[4])[0]

    state = learner.init(key, tokens.shape[2:], variables)
    with closing(MemoryWatch(trim=jax.default_backend() == "cpu")):
        for number in range(recipe.steps):
            state = step(state, tokens, table, jax.random.fold_in(key, number))
            jax.block_until_ready(state)
            report((number + 1) / recipe.steps)
    return low_rank.merged(model, state.params["backbone"])
