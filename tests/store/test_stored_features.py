"""Stored features stand in for the images that they were made from, and for no others."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import ulda_jax
from tests.helpers import SAMPLES
from ulda_jax import UldaError, load_model
from ulda_jax.images.folders import find_images
from ulda_jax.store.feature_file import save_features

OTHER = "not in f.npz, which was made from another image of this name"


def test_images_are_known_by_their_content_under_any_name(model, photos, tmp_path):
    features, paths = save_features(model, photos, tmp_path / "f.npz")
    stored, card = load_model(tmp_path / "f.npz"), tmp_path / "card"
    (card / "kind00").mkdir(parents=True)
    shutil.copy(photos / paths[5], card / paths[0])
    for name in (paths[1], "new.png"):
        Image.new("L", (16, 16)).save(card / name)
    rows, reasons = stored.features_of(find_images(card))
    np.testing.assert_array_equal(rows[0], features[5])
    assert reasons == {1: OTHER, 2: "not in f.npz"}
    with np.load(tmp_path / "f.npz") as arrays:
        made_by = json.loads(str(arrays["made_by"]))
    assert made_by["versions"]["ulda_jax"] == ulda_jax.__version__
    assert made_by["models"][0]["digest"] == model.digest


def test_without_digests_a_path_that_leads_to_another_image_is_refused(tmp_path):
    for name, content in {"a/1.png": "x", "a/2.png": "y", "b/1.png": "x", "b/2.png": "z"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    np.savez(tmp_path / "f.npz", features=np.eye(2), paths=["a/1.png", "a/2.png"])
    rows, reasons = load_model(tmp_path / "f.npz").features_of(find_images(tmp_path / "b"))
    assert (rows[0].tolist(), reasons) == ([1, 0], {1: OTHER})


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_of_the_format_opens(tmp_path, version):
    (tmp_path / "a.pgm").write_bytes(b"P5 1 1 255 a")
    (tmp_path / "b.pgm").write_bytes(b"P5 1 1 255 b")
    stored = load_model(SAMPLES / f"features_v{version}.npz")
    rows, reasons = stored.features_of(find_images(tmp_path))
    assert not reasons
    np.testing.assert_array_equal(rows, np.load(stored.path)["features"])


def test_a_later_version_is_refused(tmp_path):
    np.savez(tmp_path / "f.npz", **{**np.load(SAMPLES / "features_v2.npz"), "format_version": 3})
    with pytest.raises(UldaError, match="format version 3.*Upgrade"):
        load_model(tmp_path / "f.npz")
