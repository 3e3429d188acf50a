"""Task-internal mixing (TIM): each image is blended with another of the same set."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ulda_jax._base.types import Images, Mix, StepMix


def _draw(key: Array, images: Array, alpha: float) -> tuple[Array, Array]:
    """For each image, max(b, 1 - b) with b ~ Beta(alpha, alpha), and another as its partner."""
    weight_key, partner_key = jax.random.split(key)
    count = len(images)
    b = jax.random.beta(weight_key, alpha, alpha, (count,)).reshape(-1, 1, 1, 1)
    partner = (jnp.arange(count) + jax.random.randint(partner_key, (count,), 1, count)) % count
    return jnp.maximum(b, 1 - b), images[partner]


def tim_add(alpha: float = 0.6, *, release: bool = False) -> Mix:
    """The paper's TIM_add: blend each image with another of its set, to make the task harder.

    The result is `λ·x + (1 − λ)·partner`, with λ in 0.5..1.

    Args:
        alpha: λ is `max(b, 1 − b)`, where `b ~ Beta(alpha, alpha)`.
        release: Whether to take one λ and one permutation of partners for a whole step, as the
            authors' release does.

    Returns:
        A `Mix`: `(key, images[N,H,W,C]) -> images`, on a set that is scaled to ±1.
    """
    if release:
        return _blend_with_permutation(alpha, lambda b: jnp.maximum(b, 1 - b))

    def mix(key: Array, images: Images) -> Images:
        weight, partners = _draw(key, images, alpha)
        return weight * images + (1 - weight) * partners

    return Mix(mix)


def tim_sub(alpha: float = 0.8, *, release: bool = False) -> Mix:
    """The paper's TIM_sub: subtract from each image some of another of its set.

    The result is `λ·x − (1.5 − λ)·partner`, with λ in 1..1.5.

    Args:
        alpha: λ is `0.5 + max(b, 1 − b)`, where `b ~ Beta(alpha, alpha)`.
        release: Whether to follow the authors' release: `λ·x + (1 − λ)·partner` with λ in 0.5..1.5,
            which subtracts only half of the time, by one λ and one permutation for a whole step.

    Returns:
        A `Mix`: `(key, images[N,H,W,C]) -> images`, on a set that is scaled to ±1.
    """
    if release:
        return _blend_with_permutation(alpha, lambda b: 0.5 + b)

    def mix(key: Array, images: Images) -> Images:
        weight, partners = _draw(key, images, alpha)
        return (0.5 + weight) * images - (1 - weight) * partners

    return Mix(mix)


def _blend_with_permutation(alpha: float, weight_of: Callable[[Array], Array]) -> Mix:
    """As the authors' release mixes: by one λ and one permutation for the whole step."""

    def mix(key: Array, images: Images) -> Images:
        weight_key, partner_key = jax.random.split(key)
        weight = weight_of(jax.random.beta(weight_key, alpha, alpha))
        partners = images[jax.random.permutation(partner_key, len(images))]
        return weight * images + (1 - weight) * partners

    return StepMix(mix)
