import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.helpers import SAMPLES, as_flags, finish, start, stripes, tiny_settings
from ulda_jax import Model, UldaError, UldaWarning, evaluate, load_model
from ulda_jax.backbones.hub import fetch
from ulda_jax.backbones.resnet12 import drop_block
from ulda_jax.images import Preprocessing
from ulda_jax.recipes import parts
from ulda_jax.store.metrics import read_metrics


def probe():
    return np.stack([stripes(kind, 0, 64) for kind in (1, 8, 15)], axis=-1)[None]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_published_weights_give_the_features_that_timm_does(name):
    model = load_model(f"timm/{name}.a1_in1k", image_size=64)
    expected = np.load(SAMPLES / "timm_features.npz")[name]
    np.testing.assert_allclose(
        jax.jit(model.features)(model.variables, probe()), expected, atol=1e-3
    )


@pytest.mark.slow
def test_weights_of_another_network_are_refused(tmp_path):
    tensors = load_file(fetch("timm/resnet18.a1_in1k", "model.safetensors"))
    del tensors["layer4.1.conv2.weight"]
    save_file(tensors, tmp_path / "other.safetensors")
    with pytest.raises(UldaError, match="does not fit resnet18 at.*layer4_1_conv2"):
        load_model(tmp_path / "other.safetensors")


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("resnet12", 12_424_320),
        ("resnet12_pooled", 12_424_320),
        ("resnet18", 11_176_512),
        ("resnet18_small", 11_168_832),
        ("resnet34", 21_284_672),
        ("resnet50", 23_508_032),
    ],
)
def test_parameter_counts_are_the_published_ones(name, count):
    shapes = jax.eval_shape(parts.backbone(name).init, jax.random.key(0), jnp.zeros((1, 32, 32, 3)))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == count


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet12", "resnet18", "resnet34", "resnet50"])
def test_takes_training_steps(name, benchmark_folder, tmp_path):
    small = {"episodes_per_step": 1, "episodes_per_epoch": 2, "epochs": 1, "ways": 3, "queries": 1}
    unscored = {"val_episodes": 0, "eval_episodes": 0}
    settings = tiny_settings(benchmark_folder, backbone=name, **small, **unscored)
    flags = [f"--flagfile=mini_{name}.flags", *as_flags(**settings, workdir=tmp_path)]
    # Unoptimised, these take minutes to run; fully optimised, to compile.
    finish(start("train", flags, {"XLA_FLAGS": "--xla_backend_optimization_level=1"}))
    first, second = read_metrics(tmp_path)
    assert np.isfinite([first["loss"], second["loss"]]).all()
    assert second["scale"] != first["scale"]


def test_pooling_fixes_the_number_of_features_and_a_small_stem_keeps_the_side():
    def shapes(name, side):
        """Of the features, and of the last batch norm's map."""
        network, images = parts.backbone(name), jnp.zeros((1, side, side, 3))
        variables = jax.eval_shape(network.init, jax.random.key(0), images)
        features, kept = jax.eval_shape(
            lambda x: network.apply(x, images, capture_intermediates=True), variables
        )
        return features.shape[1], min(x.shape[1] for x in jax.tree.leaves(kept) if x.ndim == 4)

    assert [shapes(name, 84)[0] for name in ("resnet12", "resnet12_pooled")] == [16_000, 640]
    assert [shapes(name, 32) for name in ("resnet18", "resnet18_small")] == [(512, 1), (512, 4)]


@pytest.mark.slow
def test_a_small_stem_embeds_as_its_layers_do():
    network, pixels = parts.backbone("resnet18_small(depths=(1, 1))"), probe()[:, :16, :16]
    variables = jax.jit(network.init)(jax.random.key(0), pixels / 127.5 - 1)
    model = Model("resnet18_small", network, variables, Preprocessing(16))
    expected = jax.jit(network.apply)(variables, pixels / 127.5 - 1)
    np.testing.assert_allclose(model.embed(pixels), expected, atol=1e-4)


def test_drop_block_drops_whole_squares_at_about_its_rate():
    dropped = np.asarray(drop_block(jax.random.key(0), jnp.ones((40, 10, 10, 50)), 0.1, 5))
    assert dropped.mean() == pytest.approx(1, abs=1e-3)
    assert np.mean(dropped == 0) == pytest.approx(0.1, abs=0.015)
    zeros = (dropped == 0).sum(axis=(1, 2))
    assert zeros[zeros > 0].min() == 25


def test_published_weights_on_an_imagenet_benchmark_get_a_warning(tmp_path):
    with (
        pytest.warns(UldaWarning, match="learned from ImageNet's labels"),
        pytest.raises(UldaError),
    ):
        evaluate("timm/resnet18.a1_in1k", "mini_imagenet", data_dir=str(tmp_path))
