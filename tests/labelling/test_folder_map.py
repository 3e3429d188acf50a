import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from ulda_jax.labelling import folder_map as maps


def test_images_outside_the_sample_lie_among_their_kind_and_the_layout_is_kept(monkeypatch):
    monkeypatch.setattr(maps, "_LANDMARKS", 300)
    features, labels = load_digits(return_X_y=True)
    places = maps.folder_map(features).place(features)
    assert 0 <= places.min() < places.max() <= 1
    assert len(np.unique(places, axis=0)) == len(features)
    assert np.mean(KNeighborsClassifier().fit(places, labels).predict(None) == labels) > 0.9
    monkeypatch.setattr(maps, "_layout", None)
    np.testing.assert_allclose(maps.folder_map(features).place(features[:9]), places[:9], atol=1e-4)


@pytest.mark.parametrize("count", [1, 2, 3, 10])
def test_a_few_pictures_with_many_copies_have_a_place_each(count, tmp_path, monkeypatch):
    features = np.tile(np.random.default_rng(0).normal(size=(count, 8)), (20, 1))
    places = maps.folder_map(features).place(features)
    assert 0 <= places.min() <= places.max() <= 1
    assert len(np.unique(places[:count].round(2), axis=0)) == count
    np.testing.assert_allclose(places[:count], places[-count:], atol=1e-4)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    np.testing.assert_array_equal(maps.folder_map(features).place(features), places)


def test_the_nearest_images_are_scikit_learns():
    features, labelled = np.split(np.random.default_rng(0).normal(size=(40, 8)), [10])
    gaps, expected = NearestNeighbors(metric="cosine").fit(labelled).kneighbors(features)
    rows, cosines = maps.nearest_images(features, labelled)
    np.testing.assert_array_equal(rows, expected)
    np.testing.assert_allclose(cosines, 1 - gaps, atol=1e-6)
    assert maps.nearest_images(features, labelled[:0])[0].shape == (10, 0)
