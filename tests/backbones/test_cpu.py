"""The CPU's kernels, against XLA's own."""

import uuid
from functools import partial
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ulda_jax.backbones import Embedder, ResNet, cpu
from ulda_jax.backbones.cpu import attention, convolution, dense, first_block, windows, winograd
from ulda_jax.backbones.cpu.native import code_cache, launch, target
from ulda_jax.backbones.fast import pooled_convolution, pooling

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="these run on a CPU")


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
        ((7, 9, 6, 8), 3, 1),
        ((2, 1, 1, 8), 3, 1),
        ((3, 6, 5, 2), 3, 1),
        ((3, 11, 8, 3), 7, 2),
        ((5, 7, 6, 8), 3, 2),
        ((2, 3, 4, 8), 3, 2),
        ((2, 5, 6, 8), 1, 2),
    ],
)
def test_convolution_and_its_first_and_second_derivatives(shape, size, stride):
    def derivatives(convolve):
        def first(*inputs):
            y, pull = jax.vjp(lambda *x: convolve(*x, stride), *inputs)
            gradients = pull(jnp.sin(y / 10))
            return sum(jnp.sum(g * g) for g in gradients), (y, gradients)

        inputs = normal(*shape), normal(size, size, shape[3], 5)
        return jax.jit(jax.grad(first, (0, 1), has_aux=True))(*inputs)

    assert_close(derivatives(convolution.convolve), derivatives(stock), 1e-4)


def test_forward_mode_over_a_convolutions_gradient():
    def product(convolve):
        gradient = jax.grad(lambda *x: jnp.sin(convolve(*x, 1) / 10).sum(), (0, 1))
        inputs = normal(7, 9, 6, 8), normal(3, 3, 8, 5)
        return jax.jit(lambda: jax.jvp(gradient, inputs, tuple(x[::-1] for x in inputs)))()

    assert_close(product(convolution.convolve), product(stock), 1e-4)


@pytest.mark.parametrize("tile", range(2, winograd.LARGEST_WITHOUT_GRADIENTS + 1))
def test_every_size_of_tile_rounds_within_its_bound(tile):
    x, kernel, d_y = normal(4, 20, 15, 64), normal(3, 3, 64, 32), normal(4, 20, 15, 32)
    y, pull = jax.vjp(lambda *inputs: stock(*inputs, 1), x, kernel)
    transformed = winograd.transform_kernel(kernel, tile)
    assert_close(winograd.convolve_transformed(x, transformed, 32), y, 1e-4)
    if tile <= winograd.LARGEST_TILE:
        assert_close(winograd.gradients(x, kernel, d_y, tile), pull(d_y), 1e-4)


def test_tiles_are_chosen_to_waste_little():
    chosen = {side: winograd.best_tile(side, side) for side in (1, 3, 6, 10, 42)}
    assert chosen == {1: 2, 3: 3, 6: 6, 10: 5, 42: 6}


@pytest.fixture(
    params=["here", *(pytest.param(x, marks=pytest.mark.slow) for x in ("avx512bw", "neon"))]
)
def any_processor(request, monkeypatch):
    """Another processor's vectors and registers, which LLVM splits to fit, on four threads."""
    target.description()  # what is compiled for stays this one
    monkeypatch.setattr(launch, "threads", lambda: 4)
    if request.param != "here":
        monkeypatch.setattr(target.binding, "get_host_cpu_features", lambda: {request.param: True})
    target.processor.cache_clear()
    yield
    target.processor.cache_clear()


def with_gradients(function, *inputs):
    def both(*inputs):
        result, pull = jax.vjp(function, *inputs)
        return result, pull(jax.tree.map(lambda x: normal(*x.shape), result))

    return jax.jit(both)(*inputs)


@pytest.mark.usefixtures("any_processor")
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2)])
def test_convolution_over_several_blocks(size, stride):
    inputs = normal(9, 19, 13, 40), normal(size, size, 40, 50)
    ours = with_gradients(partial(convolution.convolve, stride=stride), *inputs)
    assert_close(ours, with_gradients(partial(stock, stride=stride), *inputs), 1e-4)


@pytest.mark.usefixtures("any_processor")
def test_the_parts_of_conv4s_blocks():
    def parts(images, kernel, bias, x, later):
        return (
            pooled_convolution.activated(images, kernel, bias, 0.2),
            pooled_convolution.statistics_from_patches(images, kernel),
            pooled_convolution.with_statistics(x, later),
        )

    first = normal(3, 5, 103, 3), normal(3, 3, 3, 32), normal(32)  # wider than a run of windows
    inputs = *first, normal(3, 5, 7, 8), normal(3, 3, 8, 32)
    with cpu.stock_layers():
        expected = with_gradients(parts, *inputs)
    assert_close(with_gradients(parts, *inputs), expected, 1e-4)


@pytest.mark.usefixtures("any_processor")
@pytest.mark.parametrize(("queries", "spread"), [(37, 1), (1, 100)])
def test_attention_is_jaxs(queries, spread):
    query = spread * normal(2, queries, 3, 20)
    key, value = normal(2, 2, 37, 3, 20)
    expected = jax.nn.dot_product_attention(query, key, value)
    assert_close(attention.attend(query, key, value), expected, 1e-5)


@pytest.mark.skipif(not target.processor().pairs, reason="needs AVX2")
def test_a_rounded_dense_layer_errs_little_and_never_overflows():
    kernel, bias = normal(1530, 40), normal(40)
    kernel[:, 0], kernel[:, 1] = 1, 0
    x = normal(100, 1530) * np.logspace(-6, 6, 100, dtype=np.float32)[:, None]
    x[0], x[1], x[2], x[3] = 1, -kernel[:, 2], 0, 1e4 * (np.arange(1530) == 7)  # the extremes
    x[4:6], kernel[:, 3] = 0, 0
    x[4, 7], x[5, 775], kernel[[7, 775], 3] = 1, 1, 1  # the largest sums of two quarters
    ours = np.array(dense.dense(x, dense.rounded(kernel), bias))
    scale = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(kernel, axis=0))
    error = (np.abs(ours - (np.float64(x) @ kernel + bias)) - 1e-6) / (scale + 1e-9)
    assert error.max() < 1530**0.5 / 32_000  # if every factor were half a step out
    assert error[4:, 2:].max() < 1e-4
    # Other pairs of rows, and an odd last one.
    np.testing.assert_array_equal(dense.dense(x[51:58], dense.rounded(kernel), bias), ours[51:58])


def test_threads_do_not_change_a_bit(monkeypatch):
    inputs, results = (normal(9, 19, 13, 40), normal(3, 3, 40, 50)), []
    for count in 1, 4:
        monkeypatch.setattr(launch, "threads", lambda count=count: count)
        results.append(with_gradients(convolution.convolve, *inputs))
    assert_close(*results, 0)


def test_forward_mode_vmap_and_second_derivatives_of_a_first_block():
    def derivatives(images, kernels, bias):
        def loss(kernel):
            y = pooled_convolution.activated(images, kernel, bias, 0.2)
            return (
                jnp.sin(y).sum() + pooled_convolution.statistics_from_patches(images, kernel)[1][0]
            )

        twice = jax.grad(lambda kernel: jnp.square(jax.grad(loss)(kernel)).sum())
        return jax.vmap(twice)(kernels), jax.jvp(loss, (kernels[0],), (kernels[1],))

    inputs = normal(2, 6, 5, 1), normal(2, 3, 3, 1, 32), normal(32)
    with cpu.stock_layers():
        expected = jax.jit(partial(derivatives))(*inputs)
    assert_close(jax.jit(derivatives)(*inputs), expected, 1e-4)


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_other_precisions_keep_their_type(dtype):
    with jax.enable_x64():
        x, kernel = (jnp.array(x, dtype) for x in (normal(2, 8, 8, 16), normal(3, 3, 16, 8)))
        ours = convolution.convolve(x, kernel)
        assert ours.dtype == dtype
        assert_close(ours, stock(np.float64(x), np.float64(kernel), 1), 1e-2)


@pytest.mark.parametrize(
    "misfit",
    [
        lambda x: convolution.convolve(x, normal(3, 3, 8, 32)),
        lambda x: first_block.forward(x, normal(3, 3, 8, 32), normal(32), 0.0),
        lambda x: first_block.forward(x, normal(3, 3, 66, 5), normal(5), 0.0),
        lambda x: windows.pool_and_sum(x),
        lambda x: winograd.convolve_transformed(x, normal(16, 2, 32, 16), 32),
        lambda x: dense.dense(x, dense.rounded(normal(8, 32)), normal(32)),
    ],
)
def test_no_kernel_runs_on_shapes_that_would_take_it_out_of_bounds(misfit):
    with pytest.raises(AssertionError, match="Chex"):
        misfit(normal(2, 4, 4, 66))


def test_no_images_give_no_features():
    images = np.zeros((0, 8, 8, 8), np.float32)
    assert convolution.convolve(images, normal(3, 3, 8, 4)).shape == (0, 8, 8, 4)


def test_cached_machine_code_is_used_unless_it_is_damaged():
    name = f"ulda_test_{uuid.uuid4().hex}"
    assert (
        code_cache.cached(name, lambda: b"first")
        == code_cache.cached(name, lambda: b"x")
        == b"first"
    )
    file = Path(jax.config.jax_compilation_cache_dir, name)
    file.write_bytes(file.read_bytes().replace(b"first", b"frost"))
    assert code_cache.cached(name, lambda: b"again") == b"again"


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("shape", [(2, 8, 6, 3), (2, 7, 9, 3)])
def test_pooling_gives_the_gradient_to_the_first_of_equals(shape, size):
    def both(pool):
        y, pull = jax.vjp(pool, np.round(normal(*shape)))
        return y, pull(normal(*y.shape))

    ours = jax.jit(lambda: both(lambda x: pooling.max_pool(x, size)))()
    assert_close(ours, both(lambda x: nn.max_pool(x, (size, size), (2, 2))), 1e-6)


def test_inside_a_loop_a_resnet_has_no_operation_that_a_cpu_runs_as_scalar_code():
    network, images, key = ResNet(depths=(1, 1)), normal(2, 2, 24, 24, 3), jax.random.key(0)
    variables = jax.eval_shape(network.init, key, images[0])

    def gradients(variables):
        loss = jax.grad(lambda variables, x: Embedder(network, variables, key)(x).sum())
        return jax.lax.map(lambda x: loss(variables, x), images)

    module = jax.jit(gradients).lower(variables).as_text()
    assert "stablehlo.convolution" not in module
    assert "scatter" not in module
