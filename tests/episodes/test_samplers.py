from functools import partial

import jax
import numpy as np
import pytest
from scipy import stats

from ulda_jax import UldaError, episodes
from ulda_jax.episodes.testing import draw_episodes
from ulda_jax.geometry.clustering import nearest_neighbours

KEYS = jax.random.split(jax.random.key(0), 3000)


def draw(sampler):
    return np.asarray(jax.jit(jax.vmap(sampler))(KEYS))


def test_every_ordered_choice_of_different_images_is_equally_likely():
    choices, counts = np.unique(draw(episodes.pretext(5, 3))[..., 0], axis=0, return_counts=True)
    assert len(choices) == 5 * 4 * 3
    assert all(len(set(choice)) == 3 for choice in choices)
    assert stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize("use", ["training", "evaluation"])
def test_labelled_episodes_have_different_classes_and_never_repeat_an_image(use):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(5), [4, 9, 5, 4, 20]))
    if use == "training":
        drawn = draw(episodes.labelled(labels, 3, 4))
    else:
        drawn = draw_episodes(labels, 3, 4, 3000, 0)
    assert stats.chisquare(np.bincount(drawn[..., 0].ravel())[labels == 4]).pvalue > 0.001
    assert (np.ptp(labels[drawn], axis=2) == 0).all()
    assert all(len(set(episode.ravel())) == 12 for episode in drawn)
    assert all(len(set(labels[episode[:, 0]])) == 3 for episode in drawn)
    assert set(drawn.ravel()) == set(range(len(labels)))


def test_clustered_episodes_keep_to_one_partition_and_skip_small_clusters():
    partitions = np.array([[0, 0, 1, 1, 2], [0, 1, 1, 2, 2]])
    drawn = draw(episodes.clustered(partitions, 2, 2))
    groupings = {tuple(sorted(map(tuple, np.sort(episode)))) for episode in drawn}
    assert groupings == {((0, 1), (2, 3)), ((1, 2), (3, 4))}


def test_later_views_come_evenly_from_an_image_and_its_neighbours():
    neighbours = (np.arange(7)[:, None] + [0, 2, 3]) % 7
    drawn = draw(partial(episodes.neighbours(episodes.pretext(7, 4), 7, 2, 3).draw, neighbours))
    assert all(len(set(episode[:, 0])) == 4 for episode in drawn)
    gaps, counts = np.unique((drawn[..., 1:] - drawn[..., :1]) % 7, return_counts=True)
    assert gaps.tolist() == [0, 2, 3]
    assert stats.chisquare(counts).pvalue > 0.01


def test_neighbours_go_by_direction_and_begin_with_the_image_itself():
    angles = np.deg2rad([0, 10, 25, 180, 190, 205])
    features = np.c_[np.cos(angles), np.sin(angles)] * np.array([1, 9, 1, 5, 1, 5])[:, None]
    expected = [[0, 1, 2], [1, 0, 2], [2, 1, 0], [3, 4, 5], [4, 3, 5], [5, 4, 3]]
    assert nearest_neighbours(features, 2).tolist() == expected
    assert nearest_neighbours(np.ones((3, 2)), 2)[:, 0].tolist() == [0, 1, 2]


def test_impossible_episodes_are_refused_with_the_numbers():
    with pytest.raises(UldaError, match="needs 5 different images, but the pool has 3"):
        episodes.pretext(3, 5)
    with pytest.raises(UldaError, match="need 5 classes, but the data has 2"):
        episodes.labelled(["a", "b"], 5, 1)
    with pytest.raises(UldaError, match="need 2 images a class.*'b' has 1"):
        episodes.labelled(["a", "a", "b"], 2, 2)


def test_images_in_no_cluster_are_never_drawn():
    assert set(draw(episodes.clustered(np.array([[-1, -1, 0, 0, 1, 1]]), 2, 2)).ravel()) == {
        2,
        3,
        4,
        5,
    }


def test_neighbours_pass_on_an_index_outside_the_pool():
    sampler = episodes.neighbours(lambda key: np.array([[0], [9]]), 7, 2, 3)
    assert (draw(partial(sampler.draw, sampler.init(KEYS[0])))[:, 1] == 9).all()
