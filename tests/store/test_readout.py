"""A readout is part of a model: named, stored, described and exported with it."""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.helpers import SAMPLE_RUN, SAMPLES, read_rows, true_labels
from tests.store.published import TINY_SIGLIP, write_transformer
from ulda_jax import Classifier, UldaError, embed, fit_classifier, load_model
from ulda_jax.backbones.hub import REVISIONS
from ulda_jax.images.reading import decode
from ulda_jax.store import loading
from ulda_jax.store.describing import describe_model, model_in_words


@pytest.fixture
def tiny(tmp_path):
    return write_transformer(tmp_path / "tiny")


@pytest.fixture
def classifier(tiny, photos, tmp_path):
    model = load_model(f"{tiny}@20:patches", combine=f"{TINY_SIGLIP}@20:patches")
    return fit_classifier(model, true_labels(tmp_path / "labels.csv", photos, 3), photos)


def test_an_image_alone_has_the_features_that_it_has_in_its_folder(tiny, photos):
    model = load_model(f"{tiny}:patches")
    features, paths = embed(model, photos)
    alone = model.embed(decode(photos / paths[7], model.preprocessing)[None])
    np.testing.assert_allclose(alone[0], features[7], atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-5)
    assert (features.shape[1], load_model(tiny).feature_size) == (3 * 16, 16)


def test_a_saved_classifier_keeps_its_readout_and_names_no_path(classifier, photos, tmp_path):
    classifier.save(tmp_path / "c.ulda")
    loaded = Classifier.load(tmp_path / "c.ulda")
    assert describe_model(loaded.model) == describe_model(classifier.model)
    assert [part["name"] for part in describe_model(loaded.model)] == ["tiny", "tiny_siglip"]
    assert loaded.predict(photos) == classifier.predict(photos)
    assert str(TINY_SIGLIP.parent).encode() not in (tmp_path / "c.ulda").read_bytes()


def test_version_3_predicts_what_it_did(photos):
    """To within the rounding of `embed`, which depends on the CPU."""
    expected = [
        (row["label"], pytest.approx(float(row["confidence"]), abs=0.03))
        for row in read_rows(SAMPLES / "classifier_v3.csv")
    ]
    predictions = Classifier.load(SAMPLES / "classifier_v3.ulda").predict(photos)
    assert [(row.label, row.confidence) for row in predictions] == expected


@pytest.mark.slow
def test_onnx_has_the_readout_and_a_fixed_opset(classifier, photos, tmp_path):
    classifier.save_onnx(path := tmp_path / "c.onnx")
    features, paths = embed(classifier.model, photos)
    pixels = np.stack([decode(photos / p, classifier.model.parts[0].preprocessing) for p in paths])
    session = onnxruntime.InferenceSession(path)
    (chances,) = session.run(["probabilities"], {"pixels": pixels})
    np.testing.assert_allclose(chances, classifier.scores(features).probabilities, atol=0.03)
    assert {x.domain: x.version for x in onnx.load(path).opset_import}[""] == 21
    described = json.loads(session.get_modelmeta().custom_metadata_map["model"])
    assert [part["name"] for part in described] == ["tiny", "tiny_siglip"]


def test_the_default_is_described_well_enough_to_cite():
    model, revision = load_model(), REVISIONS["facebook/dinov2-small"]
    (part,) = json.loads(json.dumps(describe_model(model)))
    assert (part["revision"], part["digest"], part["features"]) == (revision, model.digest, 1152)
    assert part["parameters"] == pytest.approx(22.06e6, rel=0.001)
    assert model_in_words(model) == (
        f"facebook/dinov2-small (revision {revision[:12]}) at 168×168 pixels (the class token, and "
        "each channel's deviation and maximum over the patches after block 9)"
    )


def test_best_is_joined_models_unless_a_folder_has_that_name(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(loading._ALIASES, "best", ("tiny@16:patches", f"{TINY_SIGLIP}@24"))

    def sizes(*source, **options):
        return [part.preprocessing.size for part in load_model(*source, **options).parts]

    assert sizes("best") == [16, 24]
    assert sizes("best@32") == sizes("best", image_size=32) == [32, 32]
    assert sizes("tiny@8", combine="best") == [8, 16, 24]
    with pytest.raises(UldaError, match="best holds several models"):
        loading.load_network("best")
    shutil.copytree(SAMPLE_RUN, "best")
    assert load_model("best").backbone_name.startswith("conv4")


def test_only_a_transformer_has_patches():
    with pytest.raises(UldaError, match="is not one vision transformer"):
        load_model(f"{SAMPLE_RUN}:patches")
