"""Making an episode's support and query from its images."""

from collections.abc import Sequence
from dataclasses import dataclass

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Shaped

from ulda_jax._base.errors import UldaError
from ulda_jax._base.fusion import materialised
from ulda_jax._base.types import Augment, Episode, Mix, StepMix
from ulda_jax.augment.pipeline import chain, to_unit_range
from ulda_jax.augment.spatial import Turn, quarter_turns

Operator = Augment | Mix


@dataclass(frozen=True)
class Pipeline:
    """What happens to one set: `augments`, resizing, right-angle turns, scaling to ±1, `mixes`."""

    augments: tuple[Augment, ...] = ()
    turn: bool = False
    mixes: tuple[Mix, ...] = ()
    size: int = 0  # the side of the views, if not that of the images

    @classmethod
    def of(cls, operators: Sequence[Operator], size: int = 0) -> "Pipeline":
        return cls(
            tuple(x for x in operators if not isinstance(x, Mix | Turn)),
            any(isinstance(x, Turn) for x in operators),
            tuple(x for x in operators if isinstance(x, Mix)),
            size,
        )

    def __call__(
        self, key: Array, images: Array, step_key: Array | None = None
    ) -> tuple[Array, Array]:
        """From `images[ways, views, H, W, C]`, the flat set and each member's quarter turns."""
        ways, views = images.shape[:2]
        augment_key, turn_key, mix_key = jax.random.split(key, 3)
        flat = materialised(images.reshape(ways * views, *images.shape[2:]).astype(jnp.float32))
        augmented = jax.vmap(chain(*self.augments))(jax.random.split(augment_key, len(flat)), flat)
        shape = (len(flat), self.size, self.size, flat.shape[-1]) if self.size else flat.shape
        if augmented.shape != shape:  # an operator may have resized already, to save work
            chex.assert_equal_shape([flat, augmented])
            augmented = materialised(jax.image.resize(augmented, shape, "linear"))
        turns = jnp.zeros(len(flat), jnp.int32)
        if self.turn:
            # Four views take one turn each. The random start matters when there are fewer.
            turns = (jax.random.randint(turn_key, (ways, 1), 0, 4) + jnp.arange(views)).ravel() % 4
            augmented = jax.vmap(quarter_turns)(augmented, turns)
        scaled = materialised(to_unit_range(augmented))
        for position, mix in enumerate(self.mixes):
            source = step_key if isinstance(mix, StepMix) and step_key is not None else mix_key
            scaled = materialised(mix.apply(jax.random.fold_in(source, position), scaled))
        return scaled, turns


def _fingerprints(images: Array) -> Array:
    """A 32-bit hash of each image. A step that does not read them does not compute them."""
    values = jax.lax.stop_gradient(jnp.asarray(images, jnp.float32))
    bits = jax.lax.bitcast_convert_type(values, jnp.uint32)
    weights = np.random.default_rng(0).integers(2**32, size=images.shape[-3:], dtype=np.uint32)
    return jnp.sum((bits ^ bits >> 16) * weights, axis=(-3, -2, -1), dtype=jnp.uint32)


@dataclass(frozen=True)
class EpisodeViews:
    support: Pipeline
    query: Pipeline
    shots: int
    queries: int

    def __call__(
        self,
        key: Array,
        images: Shaped[Array, "ways examples height width channels"],
        step_key: Array | None = None,
    ) -> Episode:
        shots, count = self.shots, self.shots + self.queries
        if images.ndim != 5 or images.shape[1] not in (1, count):
            raise UldaError(
                f"Views are made from images[ways, 1 or {count}, height, width, channels], not "
                f"from {images.shape}."
            )
        ways, fingerprints = len(images), _fingerprints(images)
        # As whole rows: a CPU would loop over each pixel's three channels.
        rows = materialised(images.reshape(*images.shape[:2], -1)).astype(jnp.float32)
        keys = jax.random.split(key)
        step_keys = (None, None) if step_key is None else jax.random.split(step_key)
        rows = jnp.broadcast_to(rows, (ways, count, rows.shape[2]))
        sets = [x.reshape(ways, -1, *images.shape[2:]) for x in (rows[:, :shots], rows[:, shots:])]
        support, _ = self.support(keys[0], sets[0], step_keys[0])
        query, turns = self.query(keys[1], sets[1], step_keys[1])
        targets = jnp.repeat(jnp.eye(ways), shots, axis=0)
        labels = jnp.repeat(jnp.arange(ways), self.queries)
        return Episode(support, targets, query, labels, turns, fingerprints)


def views(
    support: Sequence[Operator] = (),
    query: Sequence[Operator] = (),
    shots: int = 1,
    queries: int = 4,
    *,
    size: int = 0,
) -> EpisodeViews:
    """Say how an episode's support and query are made from the images that a sampler drew.

    A set's operators on one image run in order. Then come resizing, `turn`, scaling to ±1, and the
    mixes.

    Args:
        support: Its operators, from `augment` or your own.
        query: Those of the query.
        shots: Support views a class.
        queries: Query views a class.
        size: The side of the views, if not that of the images.

    Returns:
        `(key, images[ways, 1 or shots + queries, H, W, C]) -> Episode`, from grey levels. Mixes
        with `release=True` draw from a third argument: a key that a step's episodes share.
    """
    if min(shots, queries) < 1:
        raise UldaError(f"Views need 1 or more shots and queries, not {shots} and {queries}.")
    return EpisodeViews(Pipeline.of(support, size), Pipeline.of(query, size), shots, queries)
