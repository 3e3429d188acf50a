import json
import shutil

import jax
import numpy as np
import onnxruntime
import pytest
from PIL import Image
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import NearestCentroid

from experiments.studies.frozen import calibration_error
from tests.helpers import SAMPLES, stripes, true_labels
from ulda_jax import Classifier, UldaWarning, embed, fit_classifier, load_model
from ulda_jax.evaluation import leave_one_out
from ulda_jax.heads.nearest_mean import cosine, prototypes
from ulda_jax.labelling.fitting import fit_classes
from ulda_jax.recipes import parts
from ulda_jax.store.model import Model

SLOW = pytest.mark.slow


def blobs(count, noise, seed=0):
    labels = np.arange(count) % 4
    offsets = noise * np.random.default_rng(seed).standard_normal((count, 16), np.float32)
    return np.eye(16, dtype="f")[labels] + offsets, labels


def accuracy(predictions):
    return np.mean([p.label == p.path.split("/")[0] for p in predictions])


def test_leave_one_out_matches_scikit_learn():
    features, labels = blobs(22, 0.6)
    rows, logits = leave_one_out(prototypes(), features, labels)
    expected = cross_val_predict(NearestCentroid(), features, labels, cv=LeaveOneOut())
    np.testing.assert_array_equal(logits.argmax(axis=1), expected[rows])


def test_confidence_is_calibrated_on_fresh_images():
    classifier = fit_classes(*blobs(430, 0.6), head="cosine")  # more rows than folds
    rule, check = classifier.rule, classifier.check
    features, labels = blobs(5000, 0.6, seed=1)
    chances = np.asarray(jax.jit(rule.apply, static_argnums=0)(cosine(), features)[0])
    correct = chances.argmax(axis=1) == labels
    assert check.held_out == 430
    assert check.accuracy == pytest.approx(100 * correct.mean(), abs=5)
    assert calibration_error(chances.max(axis=1), correct) < 4


def test_one_label_a_class_is_enough_and_is_not_called_calibrated(model, photos, tmp_path):
    classifier = fit_classifier(model, true_labels(tmp_path / "t.csv", photos, 1), photos)
    assert classifier.check == (4, 0, None, False)
    assert accuracy(classifier.predict(photos)) > 0.8


def test_a_prediction_does_not_depend_on_the_other_images(model, photos, tmp_path):
    classifier = fit_classifier(model, true_labels(tmp_path / "t.csv", photos, 3), photos)
    (alone,), together = classifier.predict(photos / "kind14/9.png"), classifier.predict(photos)[-1]
    assert (alone.label, alone.confidence) == (
        together.label,
        pytest.approx(together.confidence, abs=1e-6),
    )


def test_unknown_and_unreadable_images_get_rows_that_say_so(model, photos, tmp_path):
    classifier = fit_classifier(model, photos)
    Image.fromarray(stripes(7, 0) // 8).save(photos / "other.png")
    (photos / "zero.jpg").touch()
    with pytest.warns(UldaWarning, match="zero.jpg"):
        *known, other, empty = classifier.predict(photos, unknown=True)
    assert accuracy(known) > 0.85
    assert (other.label, other.confidence) == ("unknown", None)
    assert empty == ("zero.jpg", "", None, "skipped: empty file")
    labels = {"other.png": "a", "zero.jpg": "b", "kind00/0.png": "c"}
    with pytest.warns(UldaWarning, match="zero.jpg") as said:
        assert fit_classifier(model, labels, photos).classes == ["a", "c"]
    assert any("as is the class b" in str(warning.message) for warning in said)


def test_features_are_cached_until_a_file_changes(model, photos, monkeypatch):
    first = embed(model, photos)
    with monkeypatch.context() as patch:
        patch.setattr(Model, "embed", None)
        np.testing.assert_array_equal(embed(model, photos).features, first.features)
    shutil.copy(photos / first.paths[-1], photos / first.paths[0])
    np.testing.assert_allclose(embed(model, photos).features[0], first.features[-1], atol=1e-6)


@pytest.mark.parametrize(
    "head", ["auto", *(x if x == "cosine" else pytest.param(x, marks=SLOW) for x in parts.HEADS)]
)
def test_every_head_predicts_and_survives_export(model, photos, tmp_path, head):
    classifier = fit_classifier(
        model, true_labels(tmp_path / "t.csv", photos, 3), photos, head=head
    )
    classifier.save(tmp_path / "c.ulda")
    predictions = classifier.predict(photos)
    assert accuracy(predictions) > 0.9
    assert Classifier.load(tmp_path / "c.ulda").predict(photos) == predictions


@pytest.mark.parametrize(
    ("source", "head"),
    [
        (SAMPLES / "run_v1", "auto"),
        pytest.param(SAMPLES / "run_v1", "cosine", marks=SLOW),
        pytest.param(SAMPLES / "run_v1", "poincare", marks=SLOW),
        pytest.param(SAMPLES / "run_v1", "kernel", marks=SLOW),
        pytest.param("timm/resnet18.a1_in1k", "svm", marks=SLOW),
    ],
)
def test_onnx_gives_the_same_predictions(photos, tmp_path, source, head):
    model = load_model(source, image_size=16)
    classifier = fit_classifier(
        model, true_labels(tmp_path / "t.csv", photos, 3), photos, head=head
    )
    classifier.save_onnx(tmp_path / "c.onnx")
    predictions, session = (
        classifier.predict(photos),
        onnxruntime.InferenceSession(tmp_path / "c.onnx"),
    )
    grey = np.stack([np.asarray(Image.open(photos / p.path)) for p in predictions])[..., None]
    (chances,) = session.run(
        ["probabilities"], {"pixels": grey.repeat(model.preprocessing.channels, 3)}
    )
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert [classes[i] for i in chances.argmax(axis=1)] == [p.label for p in predictions]
    np.testing.assert_allclose(chances.max(axis=1), [p.confidence for p in predictions], atol=1e-3)
