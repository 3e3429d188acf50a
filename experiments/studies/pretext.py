"""What a trained network matches its views by, and how much of that carries over to classes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments.studies.study import Row, Study, load_split, report, result_row
from ulda_jax import Config, Learner, Model, augment, evaluation, heads, objectives
from ulda_jax.recipes import parts

_WAYS, _ROUNDS = 128, 8
_TILE = 8
_LEVELS = 4  # of each channel, in a histogram

Change = Callable[[np.ndarray], np.ndarray]
Embed = Callable[[np.ndarray], np.ndarray]


def without_colour(pixels: np.ndarray) -> np.ndarray:
    drain = jax.vmap(augment.grey(1.0), (None, 0))
    return np.asarray(drain(jax.random.key(0), jnp.asarray(pixels))).round().astype(np.uint8)


def shuffled_tiles(pixels: np.ndarray) -> np.ndarray:
    """Keeps colour and fine texture, and destroys shape. What does not fill a tile is cut off."""
    count, side, channels = len(pixels), pixels.shape[1] // _TILE, pixels.shape[3]
    cut = pixels[:, : side * _TILE, : side * _TILE]
    tiles = cut.reshape(count, side, _TILE, side, _TILE, channels).swapaxes(2, 3)
    order = np.random.default_rng(0).random((count, side**2)).argsort(axis=1)
    moved = tiles[np.arange(count)[:, None], order // side, order % side]
    return moved.reshape(tiles.shape).swapaxes(2, 3).reshape(cut.shape)


def histograms(pixels: np.ndarray) -> np.ndarray:
    """Square roots of the counts, whose cosine is the Bhattacharyya coefficient."""
    channels = pixels.shape[3]
    bins = (pixels // (256 // _LEVELS)) @ _LEVELS ** np.arange(channels, dtype=np.uint8)
    return np.sqrt([np.bincount(x.ravel(), minlength=_LEVELS**channels) for x in bins], dtype="f")


def matched(support: np.ndarray, query: np.ndarray) -> tuple[float, float]:
    """The per cent of queries whose own support is the nearest in direction, among `_WAYS`.

    With it comes the half-width of its 95% interval.
    """
    ways = min(_WAYS, len(support))
    rounds = np.arange(len(support) // ways * ways).reshape(-1, ways)
    supports, queries = jnp.asarray(support[rounds]), jnp.asarray(query[rounds])
    logits = jax.vmap(heads.cosine(), (0, None, 0))(supports, jnp.eye(ways), queries)
    hits = 100.0 * (np.asarray(logits.argmax(axis=-1)) == np.arange(ways))
    return float(hits.mean()), float(1.96 * hits.std() / np.sqrt(hits.size))


def _views(config: Config, pixels: np.ndarray, seed: int) -> list[np.ndarray]:
    """A support view and a query view of each image, in grey levels."""
    views = jax.jit(parts.views(replace(config, shots=1, queries=1)))
    episode = views(jax.random.key(seed), pixels[:, None])
    levels = (np.clip(127.5 * (x + 1), 0, 255) for x in (episode.support, episode.query))
    return [np.round(np.asarray(x)).astype(np.uint8) for x in levels]


def _suited_to(model: Model, pixels: np.ndarray, change: Change) -> Embed:
    """Embeds changed images, with batch norm's statistics of the changed `pixels`."""
    changed = change(pixels)
    learner = Learner(model.backbone, objectives.episodic(heads.cosine()), optax.identity())
    state = learner.init(jax.random.key(0), changed.shape[1:], model.variables)
    variables = learner.with_statistics_of(state, changed).variables
    how = replace(model.preprocessing, size=changed.shape[1])
    suited = replace(model, variables=jax.device_get(variables), preprocessing=how)
    return lambda images: suited.embed(change(images))


def pretext(study: Study) -> None:
    """How well --model matches the recipe's views, and classes, once colour or shape is gone."""
    config, model = study.config(), study.load_model()
    pool, scored = (load_split(config, split, model) for split in ("train", config.eval_split))
    tasks = list(product(config.eval_ways, config.eval_shots))
    few_shot = partial(
        evaluation.few_shot,
        head=heads.cosine(),
        queries=config.eval_queries,
        episodes=config.eval_episodes,
    )
    changes: dict[str, Change] = {
        "unchanged": lambda pixels: pixels,
        "grey": without_colour,
        "shuffled_tiles": shuffled_tiles,
    }

    def measure(name: str, seed: int) -> Row:
        rows = np.random.default_rng(seed).permutation(len(pool.images))[: _WAYS * _ROUNDS]
        whole = pool.images[rows]
        support, query = _views(config, whole, seed)
        on_views: Embed = histograms
        on_whole: Embed = histograms
        if name == "statistics_of_views":
            on_views = on_whole = _suited_to(model, support, changes["unchanged"])
        elif name in changes:
            on_views, on_whole = (_suited_to(model, x, changes[name]) for x in (support, whole))
        features = on_whole(scored.images)
        results = [few_shot(features, scored.labels, *task, seed=seed) for task in tasks]
        row = result_row(name, seed, (result._asdict() for result in results))
        title = "Views matched (%)"
        row["measures"][title], row["intervals"][title] = matched(*map(on_views, (support, query)))
        return row

    names = study.chosen([*changes, "statistics_of_views", "colour_histogram"])
    report(study, [measure(name, seed) for name in names for seed in study.seeds])
