import jax
import numpy as np
import pytest

from tests.helpers import SAMPLES, stripes
from tests.store.published import write_transformer
from ulda_jax import UldaError, load_model
from ulda_jax.recipes import parts

NAMES = {"dinov2_small": "facebook/dinov2-small", "vit_base": "google/vit-base-patch16-224"}


def probe(size):
    return np.stack([stripes(kind, 0, size) for kind in (1, 8, 15)], axis=-1)[None]


@pytest.mark.parametrize(
    ("name", "size"),
    # 50 is no whole number of patches. At 540, DINOv2's positions are stretched, not shrunk.
    [*(("dinov2_small", n) for n in (50, 112, 224, 540)), ("vit_base", 50), ("vit_base", 224)],
)
def test_features_are_those_of_the_transformers_library(name, size):
    model = load_model(f"{NAMES[name]}@{size}")
    features = jax.jit(model.features)(model.variables, probe(size))
    expected = np.load(SAMPLES / "transformers_features.npz")[f"{name}_{size}"]
    np.testing.assert_allclose(features, expected, atol=1e-4, rtol=0)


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
