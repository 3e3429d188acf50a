import io

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from tests.helpers import stripes
from ulda_jax import UldaError
from ulda_jax.propagation import duplicate_groups, duplicates, neighbour_graph, next_rows


def folder(counts, jitter, width=48):
    """Pictures of 5 classes, each as often as `counts` says, and which picture each row shows."""
    random = np.random.default_rng(0)
    pictures = 4 * np.eye(width)[np.arange(len(counts)) % 5]
    pictures += random.normal(size=pictures.shape)
    source = random.permutation(np.repeat(np.arange(len(counts)), counts))
    return np.float32(pictures[source] + random.normal(0, jitter, (len(source), width))), source


def firsts(source):
    _, rows, numbers = np.unique(source, return_index=True, return_inverse=True)
    return rows[numbers]


@pytest.mark.parametrize(
    ("counts", "jitter"),
    [
        pytest.param([1] * 300, 0, id="distinct"),
        pytest.param([1000] * 6, 0, id="nothing but copies"),
        pytest.param([1000] * 6 + [1] * 300, 0, id="mostly copies"),
        pytest.param([150] * 5 + [1] * 25, 0.3, id="mostly long bursts"),
        pytest.param([10] * 60, 0.3, id="nothing but bursts"),
        pytest.param([2] * 3 + [1] * 5, 0.1, id="a tiny folder"),
        pytest.param([1], 0, id="one image"),
        pytest.param([7], 0, id="one picture"),
    ],
)
def test_each_row_gets_the_first_row_of_its_picture(counts, jitter):
    features, source = folder(counts, jitter)
    np.testing.assert_array_equal(duplicate_groups(features), firsts(source))


def test_a_pool_too_large_to_compare_in_full_is_read_from_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(duplicates, "_PAIRS_A_ROUND", 1)
    monkeypatch.setattr(duplicates, "_SAMPLE", 500)
    features, source = folder([1500] + [3] * 500 + [1] * 2000, 0.1)
    np.save(tmp_path / "pool.npy", features)
    groups = duplicate_groups(np.load(tmp_path / "pool.npy", mmap_mode="r"))
    assert (source[groups] == source).all()
    assert np.mean(groups == firsts(source)) > 0.99


def test_a_slow_pan_is_cut_into_pieces_and_does_not_join_its_ends():
    features, _ = folder([1] * 200, 0)
    pan = np.linspace(features[0], 3 * features[1] - 2 * features[0], 300)
    groups = duplicate_groups(np.concatenate([features, pan]))
    assert 3 <= len(set(groups[200:])) <= 30
    assert len(set(groups[:200])) == 200


def test_similar_images_and_tight_classes_stay_apart(model):
    assert len(set(duplicate_groups(load_digits().data))) > 0.98 * 1797
    pixels = np.array([stripes(kind, example) for kind in range(18) for example in range(8)])
    assert len(set(duplicate_groups(model.embed(pixels[..., None])))) == len(pixels)


def test_a_tight_class_among_varied_images_is_no_burst_though_frames_are():
    random = np.random.default_rng(0)
    varied = 0.5 + random.normal(size=(300, 100))
    texture, burst = (varied[x] + random.normal(0, y, (60, 100)) for x, y in ((0, 0.45), (1, 0.2)))
    groups = duplicate_groups(np.concatenate([varied, texture, burst]))
    assert (len(set(groups[300:360])), set(groups[360:])) == (60, {1})


def test_an_image_saved_again_is_its_original(model):
    def saved_again(pixels):
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=98)
        return np.asarray(Image.open(file))

    originals = [stripes(kind, example) for kind in (0, 4, 9, 14) for example in range(10)]
    pixels = np.array([*originals, *map(saved_again, originals)])[..., None]
    assert adjusted_rand_score(duplicate_groups(model.embed(pixels)), np.arange(80) % 40) == 1


@pytest.mark.parametrize(("jitter", "most_nodes"), [(0, 20), (0.3, 5000)])
def test_picks_are_of_different_pictures_even_from_outside_the_graph(jitter, most_nodes):
    features, source = folder([200] * 6 + [1] * 60, jitter)
    graph = neighbour_graph(features, most_nodes=most_nodes)
    seen = np.flatnonzero(source == 0)[-1:]
    picks = next_rows(graph, features[seen], np.zeros(1), 100, excluded=seen)
    assert sorted(source[picks]) == list(range(1, 66))


def test_features_that_are_not_finite_and_groups_of_another_pool_are_refused():
    with pytest.raises(UldaError, match="not finite"):
        duplicate_groups(np.array([[1, 2], [np.nan, 0]]))
    with pytest.raises(UldaError, match="has 3 rows"):
        neighbour_graph(np.eye(3), duplicates=np.arange(2))
