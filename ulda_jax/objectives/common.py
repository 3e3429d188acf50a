"""What the objectives share."""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from ulda_jax._base import collectives
from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Episode
from ulda_jax.backbones.embedder import Embedder

Embed = Callable[[Array], Array]
"""An `Embedder`, or on one device any function from images to features."""


def classification(logits: Array, labels: Array) -> tuple[Array, Array]:
    """The mean cross-entropy, and the accuracy in per cent."""
    chex.assert_shape(labels, logits.shape[:-1])
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
    return loss, 100 * jnp.mean(logits.argmax(axis=-1) == labels)


def axis_of(embed: Embed) -> str | None:
    return embed.axis_name if isinstance(embed, Embedder) else None


def first_key(key: Array, axis_name: str | None) -> Array:
    """The first device's key, which is the one that a single device would have."""
    first = collectives.gather(jax.random.key_data(key)[None], axis_name)[0]
    return jax.random.wrap_key_data(first, impl=jax.random.key_impl(key))


def embedded_views(embed: Embed, episodes: Episode) -> Float[Array, "classes views features"]:
    """Every class of every episode, with its support views and then its queries."""
    count, _, ways = episodes.targets.shape
    sets = [embed(images) for images in (episodes.support, episodes.query)]
    return jnp.concatenate([f.reshape(count * ways, -1, f.shape[-1]) for f in sets], axis=1)


def same_source(embed: Embed, episodes: Episode) -> Bool[Array, "classes all_classes"]:
    """For each of these classes, the step's other classes that were made from the same thing."""
    axis_name, (count, _, ways) = axis_of(embed), episodes.targets.shape
    sources = embed.sources if isinstance(embed, Embedder) else None
    sources = episodes.fingerprints if sources is None else sources
    if sources is None:
        if count * collectives.size(axis_name) > 1:
            raise UldaError(
                "This objective merges episodes, so it must know which drew the same image. Make "
                "them with episodes.views, or give Learner.step the sampler's indices as sources."
            )
        return jnp.zeros((ways, ways), bool)
    sources = sources.reshape(count * ways, -1)
    gathered = collectives.gather(sources, axis_name)
    shared = (sources[:, None, :, None] == gathered[None, :, None, :]).any(axis=(2, 3))
    classes = collectives.position(axis_name) * len(sources) + jnp.arange(len(sources))
    return shared & (classes[:, None] != jnp.arange(len(gathered)))
