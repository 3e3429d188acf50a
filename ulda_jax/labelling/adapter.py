"""ULDA on top of a frozen model: a small adapter, learned from a folder with no labels."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from ulda_jax import augment, episodes, heads, objectives
from ulda_jax._base.errors import UldaError
from ulda_jax._base.progress import Progress, silent
from ulda_jax._base.types import Augment, Episode
from ulda_jax.geometry.vectors import unit
from ulda_jax.images.decoding import Entry, decode_all
from ulda_jax.images.folders import Images, scan
from ulda_jax.learner import Learner, State
from ulda_jax.propagation.linear import Features
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.embedding import Embedding, embed_folder, with_pixel_range
from ulda_jax.store.model import Model

_RANK = 64
_WAYS, _NEIGHBOURS, _QUERIES = 64, 5, 3
_MOST_IMAGES, _MOST_VIEWS = 5000, 512  # each view is another pass through the model


class _Residual(nn.Module):
    """A linear change of low rank, which starts as none. Its "images" are 1 × 1 × features."""

    @nn.compact
    def __call__(self, images: Array) -> Array:
        x = images.reshape(len(images), -1)
        narrow = nn.Dense(_RANK, use_bias=False)(x)
        return x + nn.Dense(x.shape[1], use_bias=False, kernel_init=nn.initializers.zeros)(narrow)


def fit_adapter(
    features: Features,
    views: Float[np.ndarray, "views features"],
    *,
    steps: int = 300,
    seed: int = 0,
) -> tuple[Float[np.ndarray, " features"], Float[np.ndarray, "features features"]]:
    """Learn a linear change of frozen features that suits one pool of images, with no labels.

    In a pretext episode each image is a class. Its support is the augmented view, and its queries
    are the plain image and its nearest neighbours.

    Args:
        features: Of an unlabelled pool.
        views: Of one augmented view of each of the pool's first images.
        steps: Each is one episode.
        seed: Decides the first weights and the episodes.

    Returns:
        The `centre` and `matrix` with which `(unit(features) - centre) @ matrix` is adapted.
    """
    if len(features) <= _NEIGHBOURS or not 2 <= len(views) <= len(features):
        raise UldaError(
            f"An adapter needs more than {_NEIGHBOURS} images, and views of 2 or more of them."
        )
    features, views = (unit(np.asarray(x, np.float32)) for x in (features, views))
    centre, ways, key = features.mean(axis=0), min(_WAYS, len(views)), jax.random.key(seed)
    pretext = episodes.pretext(len(views), ways)
    sampler = episodes.neighbours(pretext, len(features), _NEIGHBOURS, 1 + _QUERIES)
    table = sampler.refresh(sampler.init(key), features, key)
    learner = Learner(_Residual(), objectives.episodic(heads.cosine()), optax.adam(1e-3))
    labels = jnp.repeat(jnp.arange(ways), _QUERIES)

    @jax.jit
    def learn(state: State, plain: Array, augmented: Array) -> State:
        def step(state: State, key: Array) -> tuple[State, None]:
            rows = sampler.draw(table, key)
            support, query = augmented[rows[:, 0]], plain[rows[:, 1:].ravel()]
            episode = Episode(support, jnp.eye(ways), query, labels, jnp.zeros_like(labels))
            return learner.step(state, jax.tree.map(lambda x: x[None], episode), key)[0], None

        return jax.lax.scan(step, state, jax.random.split(key, steps))[0]

    first = learner.init(key, (1, 1, len(centre)))
    state = learn(first, *((x - centre)[:, None, None] for x in (features, views)))
    return centre, np.asarray(learner.backbone.apply(state.variables, np.eye(len(centre))))


def adapt(
    model: AnyModel,
    images: Images,
    *,
    view: Augment | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Embedding:
    """Embed images through an adapter that is learned from those same images.

    Saved by `numpy.savez(file, **embedding.to_record())`, the result serves as a model.

    Args:
        model: From `load_model`. It cannot be stored features.
        images: As for `embed`.
        view: What the adapter learns to ignore. Default: a crop, a flip and colour jitter.
        seed: Decides the views, the first weights and the episodes.
        progress: Told how far the work has come.

    Returns:
        The adapted `features`, and their `paths`.
    """
    if not all(isinstance(part, Model) for part in model.parts):
        raise UldaError("An adapter needs features of augmented images, which a .npz file lacks.")
    view = view or augment.chain(augment.resized_crop(0.5), augment.flip(), augment.jitter())
    model = with_pixel_range(model, folder := scan(images), progress=progress)
    embedded = embed_folder(model, folder, progress)
    rows = np.random.default_rng(seed).permutation(len(embedded.entries))[:_MOST_IMAGES]
    viewed = [embedded.entries[row] for row in rows[:_MOST_VIEWS]]
    parts = (part for part in model.parts if isinstance(part, Model))
    views = model.join([_embed_views(part, viewed, view, seed, progress) for part in parts])
    centre, matrix = fit_adapter(embedded.rows[rows], views, seed=seed)
    adapted = (unit(embedded.rows[:]) - centre) @ matrix
    return Embedding(adapted, [entry.name for entry in embedded.entries])


def _embed_views(
    model: Model, entries: Sequence[Entry], view: Augment, seed: int, progress: Progress
) -> np.ndarray:
    """An image has the same key under every model, so joined models see the same view."""
    windows = decode_all(entries, len(entries), model.preprocessing)
    pixels = np.concatenate([window.pixels for window in windows])
    keys = jax.random.split(jax.random.key(seed), len(pixels))
    views = jax.lax.map(lambda x: view(*x).round().clip(0, 255).astype(np.uint8), (keys, pixels))
    return model.embed(np.asarray(views), progress)
