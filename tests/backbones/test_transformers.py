import jax
import numpy as np
import pytest
from scipy.stats import zscore

from tests.helpers import SAMPLES, stripes
from tests.store.published import SIGLIP, TINY_SIGLIP, write_transformer
from ulda_jax import UldaError, load_model
from ulda_jax.backbones import VisionTransformer, cpu
from ulda_jax.recipes import parts

REGISTERS = "facebook/dinov2-with-registers-small"
NAMES = {"dinov2_small": "facebook/dinov2-small", "vit_base": "google/vit-base-patch16-224"}


def probe(size):
    return np.stack([stripes(kind, 0, size) for kind in (1, 8, 15)], axis=-1)[None]


@pytest.mark.parametrize(
    ("name", "size"),
    # 50 is no whole number of patches. At 540, DINOv2's positions are stretched, not shrunk.
    [
        ("dinov2_small", 50),
        *(pytest.param("dinov2_small", n, marks=pytest.mark.slow) for n in (112, 224, 540)),
        *(pytest.param("vit_base", n, marks=pytest.mark.slow) for n in (50, 224)),
    ],
)
def test_features_are_those_of_the_transformers_library(name, size):
    model = load_model(f"{NAMES[name]}@{size}")
    features = jax.jit(model.features)(model.variables, probe(size))
    expected = np.load(SAMPLES / "transformers_features.npz")[f"{name}_{size}"]
    np.testing.assert_allclose(features, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("source", "name", "size"),
    [
        *((TINY_SIGLIP, "tiny", n) for n in (16, 24)),
        *(pytest.param(REGISTERS, "registers", n, marks=pytest.mark.slow) for n in (50, 224)),
        *(pytest.param(SIGLIP, "siglip", n, marks=pytest.mark.slow) for n in (112, 224)),
    ],
)
def test_so_are_those_of_siglip_and_of_dinov2_with_registers(source, name, size):
    model = load_model(source, image_size=size)
    features = jax.jit(model.features)(model.variables, probe(size))
    expected = np.load(SAMPLES / "transformers_more.npz")[f"{name}_{size}"]
    np.testing.assert_allclose(features, expected, atol=1e-4, rtol=0)


def test_the_default_reads_the_patches_that_the_transformers_library_has():
    model = load_model(image_size=50)
    token = np.load(SAMPLES / "transformers_features.npz")["dinov2_small_50"][0]
    patches = zscore(np.load(SAMPLES / "transformers_more.npz")["dinov2_small_50_block9"], axis=1)
    parts = [token / np.sqrt(np.mean(token**2)), zscore(patches.std(0)), zscore(patches.max(0))]
    expected = np.concatenate(parts) / np.sqrt(3 * 384)
    exact = jax.jit(model.features)(model.variables, probe(50))[0]
    np.testing.assert_allclose(exact, expected, atol=2e-5)
    assert model.embed(probe(50))[0] @ expected > (0.9999 if cpu.amx_in_use() else 0.99999)


def test_only_a_readout_on_a_cpu_that_gains_by_it_is_rounded(tmp_path):
    gains = cpu.transformer_layers_in_use()
    tiny = write_transformer(tmp_path / "tiny")
    for source, rounded in ((tiny, False), (f"{tiny}:patches", gains)):
        model = load_model(source)
        exact = jax.jit(model.features)(model.variables, probe(16))
        error = np.abs(model.embed(probe(16)) - exact).max()
        assert (error > 1e-5) == rounded
        assert error < (1e-2 if cpu.amx_in_use() else 1e-3)


def test_registers_are_not_read_as_patches():
    """With no attention, a register can reach the features only by being read."""
    shape = {"width": 8, "depth": 1, "heads": 2, "hidden": 8, "patch": 4, "grid": 4}
    network = VisionTransformer(**shape, registers=2, readout=(("maximum", 1, 1.0),))
    images = probe(16) / 255
    params = jax.jit(network.init)(jax.random.key(0), images)["params"]
    params["block0_output"] = jax.tree.map(np.zeros_like, params["block0_output"])
    other = params | {"register_tokens": -params["register_tokens"]}
    np.testing.assert_array_equal(
        *(jax.jit(network.apply)({"params": x}, images) for x in (params, other))
    )


@pytest.mark.parametrize("part", [("median", 1, 1.0), ("maximum", 13, 1.0), ("maximum", 0, 1.0)])
def test_a_readout_that_makes_no_sense_is_refused(part):
    with pytest.raises(UldaError, match="after block 1 to 12, not"):
        VisionTransformer(readout=(part,)).init(jax.random.key(0), probe(16))


def test_the_name_of_a_backbone_gives_the_published_network():
    model = load_model(NAMES["dinov2_small"])
    assert (model.backbone, model.settings) == (parts.backbone("dinov2_small"), {})
    assert model.preprocessing.size == 224


def test_another_size_of_transformer_is_read_from_its_files(tmp_path):
    model = load_model(write_transformer(tmp_path / "tiny"))
    assert (model.backbone.depth, model.backbone.hidden, model.backbone.grid) == (2, 32, 3)
    assert (model.backbone.mean, model.backbone.std) == ((0.4,) * 3, (0.3,) * 3)
    assert model.embed(probe(16)).shape == (1, 16)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hidden_act": "relu"}, "has hidden_act=relu, which we cannot compute"),
        ({"use_swiglu_ffn": True}, "has use_swiglu_ffn=True, which we cannot compute"),
        ({"model_type": "dinov3_vit"}, "type dinov3_vit, which we cannot"),
        ({"num_hidden_layers": 3}, "does not fit dinov2_small at.*block2"),
        ({"patch_size": 0}, "make no sense"),
        ({"num_attention_heads": 3}, "make no sense"),
        ({"num_attention_heads": "two"}, "make no sense"),
    ],
)
def test_what_we_cannot_compute_is_refused(tmp_path, changes, message):
    with pytest.raises(UldaError, match=message):
        load_model(write_transformer(tmp_path / "tiny", **changes))


def test_an_image_smaller_than_a_patch_is_refused():
    with pytest.raises(UldaError, match="image_size of 14 or more"):
        load_model(NAMES["dinov2_small"], image_size=12)
