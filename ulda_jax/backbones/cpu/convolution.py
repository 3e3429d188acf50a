"""One convolution for every backbone, whose derivatives of any order are fast convolutions too."""

from collections.abc import Callable
from functools import cache, partial

import jax.numpy as jnp
from jax import Array

from ulda_jax._base.collectives import varying_alike
from ulda_jax._base.derivatives import with_gradient
from ulda_jax.backbones.cpu import direct, winograd

_LEAST_FOR_BFLOAT16 = 128  # channels; narrower products are as fast in float32


def convolve(x: Array, kernel: Array, stride: int = 1) -> Array:
    """With `kernel[size,size,C,O]`, padded by half its size. Sums are in float32 or better."""
    if len(kernel) == 3 and stride == 1 and x.shape[3] >= direct.FEW_CHANNELS:
        function = _winograd(x.dtype == jnp.bfloat16 and x.shape[3] >= _LEAST_FOR_BFLOAT16)
    else:
        function = _direct(stride)
    wide = jnp.promote_types(x.dtype, jnp.float32)
    return function(*varying_alike(x.astype(wide), kernel.astype(wide))).astype(x.dtype)


@cache
def _winograd(bfloat16: bool) -> Callable[[Array, Array], Array]:
    largest = winograd.LARGEST_IN_BFLOAT16 if bfloat16 else winograd.LARGEST_TILE

    def transformed(x: Array, kernel: Array) -> Array:
        tile = winograd.best_tile(x.shape[1], x.shape[2], largest)
        return winograd.transform_kernel(kernel, tile)

    return _bilinear(
        lambda x, kernel: winograd.convolve(x, transformed(x, kernel), bfloat16),
        lambda x, kernel, d_y: winograd.gradients(x, transformed(x, kernel), d_y, bfloat16),
    )


@cache
def _direct(stride: int) -> Callable[[Array, Array], Array]:
    return _bilinear(
        partial(direct.convolve, stride=stride), partial(direct.gradients, stride=stride)
    )


def _bilinear(
    forward: Callable[[Array, Array], Array], gradients: Callable[..., tuple[Array, Array]]
) -> Callable[[Array, Array], Array]:
    """`forward(x, kernel)`, differentiated through itself and `gradients(x, kernel, d_y)` alone."""

    def second(saved: tuple[Array, ...], given: tuple[Array, Array]) -> tuple[Array, ...]:
        (x, kernel, d_y), (for_x, for_kernel) = saved, given
        return *pull(for_x, for_kernel, d_y), push(for_x, kernel) + push(x, for_kernel)

    push = with_gradient(lambda *x: (push(*x), x), lambda x, d_y: pull(*x, d_y), forward)
    pull = with_gradient(lambda *x: (pull(*x), x), second, gradients)
    return push
