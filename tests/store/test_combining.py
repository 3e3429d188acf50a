"""Joined models, and stored features in place of a model."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from experiments import embed as embed_command
from experiments import export, predict
from tests.helpers import SAMPLE_RUN, read_rows, true_labels
from tests.store.published import write_transformer
from ulda_jax import UldaError, UldaWarning, embed, fit_classifier, load_model
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.images.reading import decode

MODEL = f"--model={SAMPLE_RUN}"
LABELLED = ["--images=photos", "--labels=labels.csv"]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch, photos):
    monkeypatch.chdir(tmp_path)
    true_labels(Path("labels.csv"), photos, 3)
    write_transformer(tmp_path / "tiny")


def cosines(features):
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    return unit @ unit.T


def test_joined_models_have_an_equal_say():
    joined = embed(load_model(SAMPLE_RUN, combine="tiny@20"), "photos").features
    apart = [embed(load_model(x), "photos").features for x in (SAMPLE_RUN, "tiny@20")]
    assert joined.shape == (40, 64 + 16)
    np.testing.assert_allclose(joined @ joined.T, sum(map(cosines, apart)) / 2, atol=1e-5)


@pytest.mark.slow
def test_joined_models_export_as_one_file_and_as_onnx():
    assert predict.command([MODEL, "--combine=tiny@20", *LABELLED]) == 0
    rows = read_rows(Path("predictions.csv"))
    assert export.command([MODEL, "--combine=tiny@20", *LABELLED]) == 0
    Path("tiny").rename("gone")
    assert predict.command(["--model=classifier.ulda", "--images=photos"]) == 0
    assert read_rows(Path("predictions.csv")) == rows

    session = onnxruntime.InferenceSession("classifier.onnx")
    about = {k: json.loads(x) for k, x in session.get_modelmeta().custom_metadata_map.items()}
    rows = [row for row in rows if int(Path(row["path"]).stem) >= 3]
    inputs = {}
    for ending in ("", "_2"):
        how = Preprocessing(**about[f"preprocessing{ending}"])
        inputs[f"pixels{ending}"] = np.stack([decode(Path("photos", r["path"]), how) for r in rows])
    (chances,) = session.run(["probabilities"], inputs)
    assert [about["classes"][i] for i in chances.argmax(axis=1)] == [r["label"] for r in rows]
    np.testing.assert_allclose(
        chances.max(axis=1), [float(r["confidence"]) for r in rows], atol=2e-3
    )


@pytest.mark.parametrize("more", [[], ["--combine=tiny"]])
def test_the_output_of_embed_predicts_as_its_model_does(more):
    assert embed_command.command([MODEL, "--images=photos"]) == 0
    assert predict.command([MODEL, *more, *LABELLED, "--output=direct.csv"]) == 0
    assert predict.command(["--model=features.npz", *more, *LABELLED]) == 0
    assert read_rows(Path("predictions.csv")) == read_rows(Path("direct.csv"))


@pytest.mark.parametrize(
    "spell",
    [
        lambda name: f"./{name}",
        lambda name: f"C:\\data\\photos\\{name}".replace("/", "\\"),
        lambda name: str(Path("photos", name).absolute()),
        lambda name: unicodedata.normalize("NFD", name).encode(),
    ],
)
def test_another_tools_paths_are_matched_in_any_order(photos, spell):
    (photos / "kind00/0.png").rename(photos / "kind00/é.png")
    names = sorted(file.relative_to(photos).as_posix() for file in photos.rglob("*.png"))
    features = np.arange(80.0).reshape(40, 2)
    np.savez("other.npz", features=features[::-1], paths=[spell(name) for name in names[::-1]])
    found = embed(load_model("other.npz"), photos)
    assert found.paths == names
    np.testing.assert_array_equal(found.features, features)


def test_images_without_stored_features_are_named():
    np.savez("some.npz", features=np.eye(2), paths=["kind00/0.png", "kind04/0.png"])
    with pytest.warns(UldaWarning, match="not in some.npz"):
        assert embed(load_model("some.npz"), "photos").paths == ["kind00/0.png", "kind04/0.png"]


def test_a_classifier_on_stored_features_is_not_exported():
    assert embed_command.command([MODEL, "--images=photos"]) == 0
    classifier = fit_classifier(load_model("features.npz"), "labels.csv", "photos")
    with pytest.raises(UldaError, match="holds features and no network"):
        classifier.save("c.ulda")
    assert not Path("c.ulda").exists()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": np.eye(2)}, "must hold the arrays features and paths, but has features"),
        ({"features": np.eye(2), "paths": ["a"]}, r"shapes are \(2, 2\) and \(1,\)"),
        ({"features": np.eye(2), "paths": [1, 2]}, "must be text"),
        ({"features": np.eye(2), "paths": np.array(["a", "b"], object)}, "dtype=str"),
        ({"features": np.eye(2), "paths": ["a", "./a"]}, "2 rows for a"),
        ({"features": [[1.0], [np.nan]], "paths": ["a", "b"]}, "not finite, for b"),
    ],
)
def test_a_file_of_features_that_makes_no_sense_is_refused(arrays, message):
    np.savez("bad.npz", **arrays)
    with pytest.raises(UldaError, match=message):
        load_model("bad.npz")


def test_a_cut_off_file_of_features_is_refused():
    np.savez("bad.npz", features=np.eye(2), paths=["a", "b"])
    Path("bad.npz").write_bytes(Path("bad.npz").read_bytes()[:-40])
    with pytest.raises(UldaError, match="bad.npz is damaged"):
        load_model("bad.npz")
