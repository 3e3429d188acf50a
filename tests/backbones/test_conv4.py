import contextlib
import functools
import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from tests.helpers import OPTIMISED, as_flags, finish, start
from ulda_jax import UldaError, load_model
from ulda_jax.backbones import Embedder, cpu
from ulda_jax.backbones.conv4 import Conv4
from ulda_jax.backbones.fast import pooled_convolution


@functools.cache
def everything(shape, variant, kernels, dtype="float32"):
    """Gradients, features and statistics in training, and features in evaluation."""
    random = np.random.default_rng(0)
    # Flat regions tie in pooling, and an offset makes the variance a small difference.
    images = 0.5 + random.normal(size=shape).astype("f") * (np.arange(shape[1]) > 5)[:, None, None]
    variables = jax.tree.map(
        lambda x: random.normal(size=x.shape).astype("f"),  # negative scales are the hard case
        jax.eval_shape(Conv4().init, jax.random.key(0), images),
    )
    for running in variables["batch_stats"].values():
        running["var"] = 500 * running["var"] ** 2 + 1
    weights = random.normal(size=(shape[0], 64)).astype("f")
    network = Conv4(dtype, negative_slope=0.2 * (shape[3] == 3), variant=variant)

    def loss(params, images):
        features, statistics = network.apply(
            variables | {"params": params}, images, True, mutable=["batch_stats"]
        )
        return jnp.sum(features * weights), (features, statistics)

    def both(params, images):
        return jax.grad(loss, has_aux=True)(params, images), network.infer(variables, images)

    with contextlib.nullcontext() if kernels else cpu.stock_layers():
        return jax.jit(both)(variables["params"], images)


GREY, COLOUR = (3, 28, 20, 1), (2, 17, 22, 3)


@pytest.mark.parametrize(
    ("shape", "variant", "kernels"),
    [
        pytest.param(COLOUR, "auto", True, marks=pytest.mark.slow),
        (GREY, "pool_first", False),
        (GREY, "patch_moments", False),
        (GREY, "auto", True),
        pytest.param(COLOUR, "patch_moments", False, marks=pytest.mark.slow),
        pytest.param(COLOUR, "pool_first", True, marks=pytest.mark.slow),
    ],
)
def test_variants_match_the_stock_layers_in_values_gradients_and_statistics(
    shape, variant, kernels
):
    tuned, stock = everything(shape, variant, kernels), everything(shape, "stock", False)
    assert jax.tree.structure(tuned) == jax.tree.structure(stock)
    for ours, theirs in zip(jax.tree.leaves(tuned), jax.tree.leaves(stock), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4 * np.abs(theirs).max())


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["pool_first", "patch_moments"])
def test_in_bfloat16_variants_round_as_the_stock_layers_do(variant):
    def compared(variant):
        shape = (16, 24, 24, 3)
        both = everything(shape, variant, False, "bfloat16"), everything(shape, "stock", False)
        gradients = [ravel_pytree(x[0][0])[0] for x in both]
        values = zip(*(jax.tree.leaves((x[0][1], x[1])) for x in both), strict=True)
        error = np.mean([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in values])
        return error, np.corrcoef(*gradients)[0, 1]

    error, correlation = compared(variant)
    assert 0 < error < 1.5 * compared("stock")[0]
    assert correlation > 0.95  # in any variant, rounding changes some windows' winners


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_for_an_accelerator_the_tuned_variant_has_no_branch_loop_or_scatter(platform):
    network = Conv4(jnp.bfloat16, variant="patch_moments")
    key, images = jax.random.key(0), np.zeros((64, 84, 84, 3), "f")
    gradient = jax.jit(jax.grad(lambda variables, x: Embedder(network, variables, key)(x).sum()))
    with cpu.stock_layers():
        variables = jax.eval_shape(network.init, key, images)
        module = jax.export.export(gradient, platforms=[platform])(variables, images).mlir_module()
    assert not re.findall(r"stablehlo\.(case|if|while|\w*scatter)\b", module)
    types = re.findall(r"stablehlo.convolution.*-> tensor<[\dx]+(\w+)>", module)
    assert types == ["bf16"] * 11  # the images need no gradient


def test_no_product_behind_the_first_statistics_is_rounded_on_an_accelerator():
    images, kernel = np.zeros((2, 8, 8, 3), "f"), np.zeros((3, 3, 3, 64), "f")
    with cpu.stock_layers():
        traced = jax.jit(pooled_convolution.statistics_from_patches).trace(images, kernel)
        module = traced.lower(lowering_platforms=("tpu",)).as_text()
    products = re.findall(r"stablehlo.dot_general.*", module)
    assert len(products) == 3
    assert all("precision = [HIGHEST, HIGHEST]" in product for product in products)


@pytest.mark.parametrize("train", [False, True])
def test_images_with_other_channels_than_the_weights_are_refused(train):
    variables = jax.eval_shape(Conv4().init, jax.random.key(0), np.zeros((1, 16, 16, 1)))
    with pytest.raises(UldaError, match=r"N,H,W,1.*\(2, 16, 16, 3\)"):
        Conv4().apply(variables, np.zeros((2, 16, 16, 3)), train, mutable=["batch_stats"])


def test_weights_in_float64_give_the_same_features():
    images = np.random.default_rng(0).normal(size=(2, 16, 16, 1))
    variables = Conv4().init(jax.random.key(0), images)
    expected = jax.jit(Conv4(variant="stock").infer)(variables, images)
    with jax.enable_x64():
        ours = jax.jit(Conv4().infer)(jax.tree.map(np.float64, variables), images)
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_an_unknown_variant_is_refused():
    with pytest.raises(UldaError, match="pool_first.*not fast"):
        Conv4(variant="fast").init(jax.random.key(0), np.zeros((1, 16, 16, 1)))


def test_reference_weights_give_the_probe_features(real_data):
    path = real_data("reference/conv4_mini_imagenet.npz")
    with np.load(path) as arrays:
        features = load_model(path).embed(arrays["probe_images"])
        np.testing.assert_allclose(features, arrays["probe_features"].reshape(4, -1), atol=1e-4)


@pytest.mark.slow
def test_reference_weights_give_the_reference_accuracy(real_data, tmp_path):
    weights, data = real_data("reference/conv4_mini_imagenet.npz"), real_data("mini_imagenet")
    flags = as_flags(model=weights, data=data, shots=(1, 5, 20, 50), episodes=2000)
    finish(start("evaluate", [*flags, f"--output={tmp_path}/r.json"], OPTIMISED))
    accuracies = [r["accuracy"] for r in json.loads((tmp_path / "r.json").read_text())["results"]]
    np.testing.assert_allclose(accuracies, [40.1, 55.6, 63.1, 64.9], atol=0.7)
