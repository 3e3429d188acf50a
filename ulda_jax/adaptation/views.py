"""A sample's views, as the tokens that a transformer's start gives for them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.lengths import unit
from ulda_jax._base.types import Augment, Tree
from ulda_jax.adaptation import operators
from ulda_jax.adaptation.recipe import Recipe
from ulda_jax.augment.pipeline import to_unit_range
from ulda_jax.backbones.folded import fold
from ulda_jax.store.batching import Batched
from ulda_jax.store.model import Model

_VIEW_SIDE = 7 / 12  # of an image's, which leaves a third of its tokens
_FOR_OPERATORS = 128  # images

Stage = Callable[[np.ndarray], np.ndarray]


class Views(NamedTuple):
    tokens: Array  # [views, images, tokens, 1, width]. With a plain support, that is one more view
    features: np.ndarray  # [views, images, features], by the frozen end
    record: dict[str, Any]  # how they were made


def make_views(
    model: Model, pixels: np.ndarray, recipe: Recipe, key: Array, report: Callable[[float], None]
) -> Views:
    """Each passes through the shared blocks once, however often it is then trained on."""
    network: Any = model.backbone
    size = max(round(_VIEW_SIDE * (pixels.shape[1] // network.patch)), 1) * network.patch
    start, end = _stages(model)
    accuracies, resized = {}, operators.resized(size)
    if (symmetries := recipe.operators) is None:
        small = _each(resized, key, pixels[:_FOR_OPERATORS])
        accuracies = operators.detection_accuracies(lambda x: end(start(x)), small)
        symmetries = tuple(operators.safe_operators(accuracies))
    view, tokens, features = operators.view(size, symmetries), [], []
    for number in range(recipe.views):
        report((number + 1) / (recipe.views + 1))
        tokens.append(start(_each(view, jax.random.fold_in(key, number), pixels)))
        features.append(unit(end(tokens[-1])))
    if recipe.plain_support:
        tokens.append(start(_each(resized, key, pixels)))
    names = ["resized_crop", "lighting", *symmetries]
    record = {"operators": names, "detected": accuracies, "view_size": size}
    return Views(jnp.asarray(np.stack(tokens)), np.stack(features), record)


def _stages(model: Model) -> tuple[Stage, Stage]:
    """From uint8 pixels to bfloat16 `tokens[N,T,1,width]`, and from those to features."""
    network, variables = fold(model.backbone, model.variables, model.preprocessing.size)
    variables = jax.device_put(variables)  # one copy for both

    def start(variables: Tree, pixels: Array) -> Array:
        tokens: Tree = network.apply(variables, to_unit_range(pixels), method="start")
        return tokens[:, :, None].astype(jnp.bfloat16)

    def end(variables: Tree, tokens: Array) -> Tree:
        return network.apply(variables, tokens[:, :, 0].astype(np.float32), method="end")

    def run(batched: Batched, inputs: np.ndarray) -> np.ndarray:
        return np.concatenate(list(batched(inputs)))

    return partial(run, Batched(start, variables)), partial(run, Batched(end, variables))


def _each(operator: Augment, key: Array, pixels: np.ndarray) -> np.ndarray:
    return np.asarray(_mapped(operator, jax.random.split(key, len(pixels)), pixels))


@partial(jax.jit, static_argnums=0)
def _mapped(operator: Augment, keys: Array, pixels: Array) -> Array:
    return jax.lax.map(lambda x: operator(*x).round().clip(0, 255).astype(np.uint8), (keys, pixels))
