"""Reading texture and shape from a transformer's patches, which its class token forgets.

Each statistic has its own mean taken away, which removes most of what all images share. Merging
tokens and leaving the network early cost too much accuracy on photographs, so neither is offered.
"""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from ulda_jax._base.errors import UldaError
from ulda_jax.geometry.vectors import TINY, unit

Readout = tuple[tuple[str, int, float], ...]
"""For each part: a statistic, the block after which it is taken (from 1), and its weight."""

_EPSILON = 1e-6


def _deviation(x: Array, axis: int, epsilon: float = TINY) -> Array:
    offsets = x - x.mean(axis=axis, keepdims=True)
    return jnp.sqrt((offsets * offsets).mean(axis=axis) + epsilon)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _maximum(x: Array, axis: int) -> Array:
    return x.max(axis=axis)


@_maximum.defjvp
def _maximum_jvp(axis: int, x: tuple[Array], tangent: tuple[Array]) -> tuple[Array, Array]:
    """JAX's looks for the values that equal the maximum, and gives NaN if XLA rounds them anew."""
    place = x[0].argmax(axis=axis, keepdims=True)
    return _maximum(x[0], axis), jnp.take_along_axis(tangent[0], place, axis).squeeze(axis)


_STATISTICS: dict[str, Callable[..., Array]] = {
    "deviation": _deviation,
    "maximum": _maximum,
}


def late_block(depth: int) -> int:
    """Three quarters of the way, where patches know what they show, but are still of one place."""
    return max(3 * depth // 4, 1)


def patch_readout(depth: int) -> Readout:
    """The readout that did best over our sets, for a transformer of `depth` blocks."""
    block = late_block(depth)
    return (("deviation", block, 1.0), ("maximum", block, 1.0))


def check_readout(readout: Readout, depth: int) -> None:
    for statistic, block, _ in readout:
        if statistic not in _STATISTICS or not 1 <= block <= depth:
            raise UldaError(
                f"A readout takes the {' or '.join(_STATISTICS)} after block 1 to {depth}, not the "
                f"{statistic} after block {block}."
            )


def summarise(
    statistic: str, patches: Float[Array, "images patches width"]
) -> Float[Array, "images width"]:
    """Each channel's statistic over the patches, less the mean of that over the channels.

    Nearly all of a deviation or a maximum is the same in every image. With the patches
    standardised, it is also nearly the same in every channel, and so can be taken away without
    looking at any other image.
    """
    patches = patches.astype(jnp.float32)
    centred = patches - patches.mean(axis=2, keepdims=True)
    values = _STATISTICS[statistic](centred / _deviation(centred, 2, _EPSILON)[..., None], axis=1)
    return values - values.mean(axis=1, keepdims=True)


def joined(parts: Sequence[Array], weights: Sequence[float]) -> Array:
    """Rows of unit length, within which the parts' lengths are as their weights."""
    length = sum(weight**2 for weight in weights) ** 0.5
    scaled = [unit(part) * (weight / length) for part, weight in zip(parts, weights, strict=True)]
    return jnp.concatenate(scaled, axis=1)
