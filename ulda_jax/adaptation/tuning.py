"""Tuning a transformer's end on pretext episodes, from tokens that are computed once."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ulda_jax import episodes, heads, objectives
from ulda_jax._base.errors import UldaError
from ulda_jax._base.lengths import unit
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.types import Augment, Episode, Tree
from ulda_jax.adaptation import joining, operators
from ulda_jax.adaptation.stages import TrainableEnd, frozen_stages
from ulda_jax.backbones.folded import fields_of
from ulda_jax.backbones.vit import VisionTransformer
from ulda_jax.learner import Learner, State
from ulda_jax.store.model import Model

TASK = "Tuning"
_VIEW_SIDE = 7 / 12  # of an image's, which leaves a third of its tokens
_FOR_OPERATORS, _FOR_SCALE = 128, 128  # images


@dataclass(frozen=True)
class Recipe:
    """The settings of `adapt`.

    Attributes:
        images: The size of the sample that is tuned on.
        views: How many of each image are made.
        steps: Each is one episode.
        ways: Images an episode.
        neighbours: How many nearest images may stand in as an image's query.
        neighbour_share: The share of the queries for which one does.
        learning_rate: Adam's.
        temperature: What the cosines are divided by.
        operators: Which of `flip`, `vertical_flip` and `turn` join the crop and the lighting. By
            default, those that a classifier cannot detect in the folder's images.
        plain_support: Whether support is the whole image, so that only queries are views.
    """

    images: int = 800
    views: int = 4
    steps: int = 50
    ways: int = 48
    neighbours: int = 3
    neighbour_share: float = 0.3
    learning_rate: float = 3e-5
    temperature: float = 0.2
    operators: tuple[str, ...] | None = None
    plain_support: bool = False

    def __post_init__(self) -> None:
        counts = self.steps, self.neighbours, self.views - 1, self.ways - 1, self.images - self.ways
        if min(counts) < 1 or min(self.learning_rate, self.temperature) <= 0:
            raise UldaError(
                "A recipe needs 2 or more views and ways, more images than ways, and steps, "
                "neighbours, a learning_rate and a temperature above 0."
            )
        if unknown := set(self.operators or ()) - operators.SYMMETRIES.keys():
            names = ", ".join(operators.SYMMETRIES)
            raise UldaError(f"There is no operator '{min(unknown)}'. Choose from {names}.")


DEFAULT = Recipe()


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
    network: Any = model.backbone
    size = max(round(_VIEW_SIDE * (pixels.shape[1] // network.patch)), 1) * network.patch
    view_key, key = jax.random.split(jax.random.key(seed))
    start, end = frozen_stages(model)

    def report(done: float) -> None:
        progress(TASK, round(100 * done), 100)

    report(0)
    accuracies, resized = {}, operators.resized(size)
    if (symmetries := recipe.operators) is None:
        small = _each(resized, view_key, pixels[:_FOR_OPERATORS])
        accuracies = operators.detection_accuracies(lambda x: end(start(x)), small)
        symmetries = tuple(operators.safe_operators(accuracies))
    frozen = unit(model.embed(pixels, lambda _, done, total: report(0.05 + 0.1 * done / total)))
    view, tokens, views = operators.view(size, symmetries), [], []
    for number in range(recipe.views):
        tokens.append(start(_each(view, jax.random.fold_in(view_key, number), pixels)))
        views.append(unit(end(tokens[-1])))
        report(0.15 + 0.2 * (number + 1) / recipe.views)
    if recipe.plain_support:
        tokens.append(start(_each(resized, view_key, pixels)))

    params = joining.damping(frozen, np.stack(views))
    damped = (frozen - frozen.mean(axis=0)) @ params["matrix"]
    on_device = jnp.asarray(np.stack(tokens))
    del tokens, views  # before the steps, which need the most memory
    params |= _train(model, on_device, damped, recipe, key, lambda done: report(0.35 + 0.6 * done))
    record = dataclasses.asdict(recipe) | {
        "images": len(pixels),
        "operators": ["resized_crop", "lighting", *symmetries],
        "detected": accuracies,
        "view_size": size,
        "blocks": [network.shared_blocks + 1, network.depth],
        "seed": seed,
        "base_digest": model.digest,
        "tuned_share": 0.5,
    }
    params |= {"centre": np.zeros_like(frozen[0]), "gain": np.ones((), np.float32)}
    both = joining.with_tuned(model, params, record).embed(pixels[:_FOR_SCALE])
    if not np.isfinite(both).all():
        raise UldaError("Tuning diverged. Lower the recipe's learning_rate.")
    first, second = np.split(both, 2, axis=1)
    gain = np.array(joining.spread(first) / joining.spread(second), np.float32)
    report(1)
    return joining.with_tuned(model, params | {"centre": second.mean(axis=0), "gain": gain}, record)


def _each(operator: Augment, key: Array, pixels: np.ndarray) -> np.ndarray:
    return np.asarray(_mapped(operator, jax.random.split(key, len(pixels)), pixels))


@partial(jax.jit, static_argnums=0)
def _mapped(operator: Augment, keys: Array, pixels: Array) -> Array:
    return jax.lax.map(lambda x: operator(*x).round().clip(0, 255).astype(np.uint8), (keys, pixels))


def _train(
    model: Model,
    tokens: Array,
    features: np.ndarray,
    recipe: Recipe,
    key: Array,
    report: Callable[[float], None],
) -> Tree:
    """The end's parameters, after episodes in which each image is a class."""
    count, ways = len(features), recipe.ways
    sampler = episodes.neighbours(episodes.pretext(count, ways), count, recipe.neighbours, 2)
    table = jnp.asarray(sampler.refresh(sampler.init(key), features, key))
    # The sampler's query is the image itself as often as it is any one neighbour.
    nearby_share = recipe.neighbour_share * (recipe.neighbours + 1) / recipe.neighbours
    head = heads.transformed(heads.cosine(), power=1.0)  # centred on the step's support
    learner = Learner(
        TrainableEnd(**fields_of(model.backbone)),
        objectives.many_way(head, initial_scale=1 / recipe.temperature),
        optax.adam(recipe.learning_rate),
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

    state = learner.init(key, tokens.shape[2:], {"params": _end_params(model)})
    for number in range(recipe.steps):
        state = step(state, tokens, table, jax.random.fold_in(key, number))
        jax.block_until_ready(state)
        report((number + 1) / recipe.steps)
    return jax.tree.map(np.array, state.params["backbone"])


def _end_params(model: Model) -> Tree:
    network: Any = model.backbone
    layers = ("norm", *(f"block{n}_" for n in range(network.shared_blocks, network.depth)))
    return {name: x for name, x in model.variables["params"].items() if name.startswith(layers)}
