"""One convolution for every backbone, whose derivatives of any order are fast convolutions too."""

from collections.abc import Callable
from functools import cache, partial

import chex
import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.collectives import varying_alike
from ulda_jax._base.derivatives import with_gradient
from ulda_jax._base.types import Tree
from ulda_jax.backbones.cpu import direct, winograd

_LEAST_FOR_WINOGRAD = 8  # channels


def convolve(x: Array, kernel: Array, stride: int = 1) -> Array:
    """With `kernel[size,size,C,O]`, padded by half its size. Sums are in float32 or better."""
    chex.assert_rank(x, 4)
    chex.assert_shape(kernel, (len(kernel), len(kernel), x.shape[3], None))
    wide = jnp.promote_types(x.dtype, jnp.float32)
    function: Callable[..., Array]
    if wide != jnp.float32 or not x.size:
        function = partial(_by_xla, stride=stride)
    elif len(kernel) == 3 and stride == 1 and x.shape[3] >= _LEAST_FOR_WINOGRAD:
        function = _winograd
    else:
        function = _direct(stride)
    return function(*varying_alike(x.astype(wide), kernel.astype(wide))).astype(x.dtype)


def _by_xla(x: Array, kernel: Array, stride: int = 1) -> Array:
    padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, layout)


def _bilinear(
    forward: Callable[[Array, Array], Array], gradients: Callable[..., tuple[Array, Array]]
) -> Callable[..., Array]:
    """`forward(x, kernel)`, differentiated through itself and `gradients(x, kernel, d_y)` alone."""

    def second(saved: tuple[Array, ...], given: tuple[Array, Array]) -> tuple[Array, ...]:
        (x, kernel, d_y), (for_x, for_kernel) = saved, given
        return *pull(for_x, for_kernel, d_y), push(for_x, kernel) + push(x, for_kernel)

    def push_tangent(given: tuple[Array, ...], moves: tuple[Array, ...]) -> tuple[Array, Array]:
        return push(*given), push(moves[0], given[1]) + push(given[0], moves[1])

    def pull_tangent(given: tuple[Array, ...], moves: tuple[Array, ...]) -> tuple[Tree, Tree]:
        parts = pull(*moves[:2], given[2]), pull(*given[:2], moves[2])
        return pull(*given), jax.tree.map(jnp.add, *parts)

    plain_push, plain_pull = jax.custom_jvp(forward), jax.custom_jvp(gradients)
    plain_push.defjvp(push_tangent)
    plain_pull.defjvp(pull_tangent)
    push = with_gradient(lambda *x: (push(*x), x), lambda x, d_y: pull(*x, d_y), plain_push)
    pull = with_gradient(lambda *x: (pull(*x), x), second, plain_pull)
    return push


@cache
def _direct(stride: int) -> Callable[..., Array]:
    return _bilinear(
        lambda x, kernel: direct.convolve(x, kernel, stride),
        lambda x, kernel, d_y: direct.gradients(x, kernel, d_y, stride),
    )


def _by_tiles(x: Array, kernel: Array) -> Array:
    return winograd.convolve(x, kernel, winograd.best_tile(*x.shape[1:3]))


def _gradients_by_tiles(x: Array, kernel: Array, d_y: Array) -> tuple[Array, Array]:
    return winograd.gradients(x, kernel, d_y, winograd.best_tile(*x.shape[1:3]))


_winograd = _bilinear(_by_tiles, _gradients_by_tiles)
