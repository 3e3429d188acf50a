"""The CPU's convolution and pooling, against XLA's own."""

import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ulda_jax.backbones import Embedder, ResNet, pooling
from ulda_jax.backbones.cpu import convolution, direct, winograd


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def stock(x, kernel, stride):
    padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, layout)


def assert_close(ours, theirs, tolerance):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(np.float32(a), b, atol=tolerance * np.abs(b).max(), rtol=0)


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        ((7, 9, 6, 8), 3, 1),  # Winograd, in blocks of which the last is not full
        ((2, 1, 1, 8), 3, 1),
        ((3, 6, 5, 2), 3, 1),
        ((3, 11, 8, 3), 7, 2),
        ((5, 7, 6, 8), 3, 2),
        ((2, 3, 4, 8), 3, 2),
        ((2, 5, 6, 8), 1, 2),
    ],
)
def test_convolution_and_its_first_and_second_derivatives(shape, size, stride, monkeypatch):
    monkeypatch.setattr(winograd, "_TILES_PER_CHANNEL", 1.5)
    monkeypatch.setattr(direct, "_PATCH_VALUES_PER_BLOCK", 1000)

    def derivatives(convolve):
        def first(*inputs):
            y, pull = jax.vjp(lambda *x: convolve(*x, stride), *inputs)
            gradients = pull(jnp.sin(y / 10))
            return sum(jnp.sum(g * g) for g in gradients), (y, gradients)

        inputs = normal(*shape), normal(size, size, shape[3], 5)
        return jax.jit(jax.grad(first, (0, 1), has_aux=True))(*inputs)

    assert_close(derivatives(convolution.convolve), derivatives(stock), 1e-4)


@pytest.mark.parametrize("tile", range(2, winograd.LARGEST_WITHOUT_GRADIENTS + 1))
def test_every_size_of_tile_rounds_within_its_bound(tile):
    x, kernel, d_y = normal(4, 20, 15, 64), normal(3, 3, 64, 32), normal(4, 20, 15, 32)
    transformed = winograd.transform_kernel(kernel, tile)
    y, pull = jax.vjp(lambda *inputs: stock(*inputs, 1), x, kernel)
    assert_close(winograd.convolve(x, transformed), y, 1e-4)
    if tile <= winograd.LARGEST_TILE:
        assert_close(winograd.gradients(x, transformed, d_y), pull(d_y), 1e-4)


@pytest.mark.parametrize("images", [2, 90])  # with few tiles, the product is taken the other way
def test_a_wide_layer_gives_the_same_with_its_kernel_swapped(images):
    x, kernel = normal(images, 3, 3, winograd.WIDE), normal(3, 3, winograd.WIDE, 8)
    swapped = winograd.transform_kernel(kernel.swapaxes(2, 3), 3)
    assert_close(winograd.convolve(x, swapped, swapped=True), stock(x, kernel, 1), 1e-5)
    d_y = stock(x, kernel, 1)
    expected = jax.vjp(lambda *inputs: stock(*inputs, 1), d_y, kernel.swapaxes(2, 3))[1](x)
    assert_close(winograd.gradients(d_y, swapped, x), expected, 1e-5)


def test_tiles_are_chosen_to_waste_little():
    chosen = {side: winograd.best_tile(side, side, 6) for side in (1, 3, 6, 10, 42)}
    assert chosen == {1: 2, 3: 3, 6: 3, 10: 5, 42: 6}
    assert winograd.best_tile(42, 42, winograd.LARGEST_IN_BFLOAT16) == 4


def test_bfloat16_products_stay_within_a_few_per_cent():
    x, kernel = normal(2, 8, 8, 128), normal(3, 3, 128, 16)
    ours = jax.jit(convolution.convolve)(jnp.bfloat16(x), jnp.bfloat16(kernel))
    expected = stock(x, kernel, 1)
    assert ours.dtype == jnp.bfloat16
    assert np.std(np.float32(ours) - expected) < 0.03 * np.std(expected)


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("shape", [(2, 8, 6, 3), (2, 7, 9, 3)])
def test_pooling_gives_the_gradient_to_the_first_of_equals(shape, size):
    def both(pool):
        y, pull = jax.vjp(pool, np.round(normal(*shape)))
        return y, pull(normal(*y.shape))

    ours = jax.jit(lambda: both(lambda x: pooling.max_pool(x, size)))()
    assert_close(ours, both(lambda x: nn.max_pool(x, (size, size), (2, 2))), 1e-6)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a matter of XLA's CPU backend")
def test_inside_a_loop_a_resnet_has_no_operation_that_a_cpu_runs_as_scalar_code():
    network, images, key = ResNet(depths=(1, 1)), normal(2, 2, 24, 24, 3), jax.random.key(0)
    variables = jax.eval_shape(network.init, key, images[0])

    def gradients(variables):
        loss = jax.grad(lambda variables, x: Embedder(network, variables, key)(x).sum())
        return jax.lax.map(lambda x: loss(variables, x), images)

    module = jax.jit(gradients).lower(variables).as_text()
    layouts = set(re.findall(r"dim_numbers = (\[.*?\]x\[.*?\]->\[.*?\])", module))
    assert layouts == {"[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]"}
    assert "scatter" not in module
