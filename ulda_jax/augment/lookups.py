"""Reading and counting by index, in the form that suits the platform being compiled for.

A CPU or a GPU indexes. A TPU is slow to scatter and to gather single values, so it gets comparisons
and products with one-hot matrices, which give the same numbers.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.ndimage import map_coordinates

_exactly = partial(jnp.einsum, precision="highest")

FORMS = ("gathers", "one_hot")
_forced = ContextVar("lookup_form", default="")


@contextmanager
def forced(form: str) -> Iterator[None]:
    """Trace one of `FORMS` on any platform, to compare them. It empties JAX's caches in memory."""
    token = _forced.set(form)
    jax.clear_caches()  # or what was traced in the other form would be used again
    try:
        yield
    finally:
        _forced.reset(token)
        jax.clear_caches()


def _either(indexed: Callable[[], Array], dense: Callable[[], Array]) -> Array:
    if form := _forced.get():
        return (indexed, dense)[FORMS.index(form)]()
    return jax.lax.platform_dependent(tpu=dense, default=indexed)


def _digits(levels: Array) -> tuple[Array, Array]:
    """A level as two one-hot hexadecimal digits: 32 values in place of 256."""
    return jax.nn.one_hot(levels // 16, 16), jax.nn.one_hot(levels % 16, 16)


def _pick(values: Array, index: Array) -> Array:
    """`values[..., index, :]`, for an `index` that broadcasts with the axes before those."""
    chosen = index[..., None] == jnp.arange(values.shape[-2])
    return jnp.where(chosen[..., None], values, 0).sum(axis=-2)


def histogram(levels: Array) -> Array:
    """How often each of the 256 levels is in `levels[H,W]`."""
    return _either(
        lambda: jnp.zeros(256, jnp.int32).at[levels.ravel()].add(1),
        lambda: jnp.einsum("yxa,yxb->ab", *_digits(levels)).ravel().astype(jnp.int32),
    )


def look_up(table: Array, levels: Array) -> Array:
    """`table[levels]`, where both hold levels. Those are exact at any precision of the product."""

    def dense() -> Array:
        high, low = _digits(levels)
        return jnp.sum(high @ table.reshape(16, 16).astype(float) * low, -1).astype(table.dtype)

    return _either(lambda: table[levels], dense)


def shifted(image: Array, top: Array, left: Array, padding: int) -> Array:
    """The window of the image's size at that corner of the image padded with black."""

    def indexed() -> Array:
        padded = jnp.pad(image, ((padding, padding), (padding, padding), (0, 0)))
        return jax.lax.dynamic_slice(padded, (top, left, 0), image.shape)

    def dense() -> Array:
        down, across = (
            jax.nn.one_hot(jnp.arange(size) + start - padding, size, dtype=image.dtype)
            for size, start in zip(image.shape, (top, left), strict=False)
        )
        return _exactly("xj,yjc->yxc", across, _exactly("yi,ijc->yjc", down, image))

    return _either(indexed, dense)


def pixels_at(image: Array, rows: Array, columns: Array) -> Array:
    """`image[rows, columns]`, with any value where those are outside it.

    No column may come up more than twice in a row of `columns`, and then side by side. That holds
    for any shear, and for turns of under 60°.
    """
    height, width, channels = image.shape

    def indexed() -> Array:
        return jnp.take(image.reshape(-1, channels), rows * width + columns, axis=0, mode="clip")

    def dense() -> Array:
        # The even places of a row read each column once at most, and so do the odd. So the pixels
        # can move within their columns first, and then within their rows.
        row, column = (
            jnp.pad(x, ((0, 0), (0, width % 2)), constant_values=-1).reshape(height, -1, 2).mT
            for x in (rows, columns)
        )
        reads = column[..., None] == jnp.arange(width)  # [y, parity, place, column]
        moved = _pick(image.swapaxes(0, 1), jnp.sum(reads * row[..., None], axis=2))
        placed = _pick(moved[:, :, None], column)
        return placed.swapaxes(1, 2).reshape(height, -1, channels)[:, :width]

    return _either(indexed, dense)


def interpolated(image: Array, y: Array, x: Array) -> Array:
    """The image at any coordinates, bilinearly, with black around it."""

    def indexed() -> Array:
        return jax.vmap(lambda plane: map_coordinates(plane, [y, x], order=1), -1, -1)(image)

    def dense() -> Array:
        down, across = (
            jnp.maximum(1 - jnp.abs(at[..., None] - jnp.arange(size)), 0).astype(image.dtype)
            for size, at in zip(image.shape, (y, x), strict=False)
        )
        return jnp.sum(_exactly("yxi,ijc->yxjc", down, image) * across[..., None], axis=2)

    return _either(indexed, dense)
