import tracemalloc

import numpy as np
import pytest

from ulda_jax import UldaError
from ulda_jax.propagation import neighbour_graph
from ulda_jax.selection import METHODS, NEED_LABELS, WITH_STATE, Round, choose


def clusters(sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).standard_normal((len(labels), 32), np.float32)
    return np.eye(32, dtype="f")[labels] + 0.08 * noise, labels, noise


def round_of(pool, labels, known, budget, graph=None, **options):
    names = [str(row) for row in (*range(len(pool)), *known)]
    graph = graph or neighbour_graph(pool)
    return Round(pool, graph, pool[known], labels[known], budget, known, names=names, **options)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_new_distinct_images_and_the_same_for_a_seed(method):
    originals, labels, _ = clusters([20, 20, 20])
    source = np.random.default_rng(1).permutation(np.r_[:60, np.repeat([3, 25, 47], 200)])
    pool = originals[source] + np.random.default_rng(2).normal(0, 0.005, (660, 32)).astype("f")
    known = [int(np.flatnonzero(source == x)[-1]) for x in (3, 21)]
    round_ = round_of(pool, labels[source], known, 12)
    rows = choose(round_, method).rows
    assert len(set(source[rows + known])) == 14
    assert METHODS[method](round_).rows == rows


@pytest.mark.parametrize("method", sorted(METHODS.keys() - set(WITH_STATE) - {"svgd"}))
def test_a_budget_past_the_graph_is_filled_with_distinct_images_until_none_is_left(method):
    originals, labels, _ = clusters([30, 30])
    pool = np.tile(originals, (3, 1))
    graph = neighbour_graph(pool, most_nodes=25)
    rows = choose(round_of(pool, np.tile(labels, 3), [60, 179], 100, graph), method).rows
    assert sorted(row % 60 for row in rows) == list(range(1, 59))


@pytest.mark.parametrize("method", NEED_LABELS)
def test_methods_that_need_two_classes_say_so(method):
    pool, labels, _ = clusters([20, 20])
    with pytest.raises(UldaError, match="needs labels for 2 or more classes, not 1"):
        choose(round_of(pool, labels, [0, 1], 2), method)


def test_typiclust_takes_a_typical_image_of_each_cluster_that_no_label_covers():
    pool, labels, noise = clusters([80, 60, 40, 30, 20])
    rows = choose(round_of(pool, labels, [0, 100], 3), "typiclust").rows
    assert labels[rows].tolist() == [2, 3, 4]
    spread = np.linalg.norm(noise, axis=1)
    assert (spread[rows] < np.quantile(spread, 0.25)).all()


def test_uncertainty_takes_the_image_between_two_classes():
    pool, labels, _ = clusters([40, 40])
    pool[17] = pool.mean(axis=0)
    assert choose(round_of(pool, labels, [0, 79], 1), "uncertainty").rows == [17]


@pytest.mark.slow
def test_memory_is_far_below_a_matrix_of_all_pairs():
    pool, labels, _ = clusters([10_000, 10_000])
    choose(round_of(pool[:50], labels, [], 2), "typiclust")  # imports
    tracemalloc.start()
    choose(round_of(pool, labels, [], 2), "typiclust")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000**2 * 4 / 10


@pytest.mark.parametrize("method", ["auto", "typiclust"])
def test_picks_cover_the_groups_and_still_find_every_class(method):
    pool, labels, _ = clusters([100] * 6)
    sites = np.full(600, "big", "U8")
    sites[[10, 210, 410]], sites[[120, 320]], sites[599] = "small", "smaller", "tiny"
    graph = neighbour_graph(pool, most_nodes=100)
    assert set(sites[choose(round_of(pool, labels, [], 6, graph), method).rows]) != set(sites)
    rows = choose(round_of(pool, labels, [], 6, graph, groups=sites), method).rows
    assert set(sites[rows]) == set(sites)
    assert sorted(labels[rows]) == list(range(6))


def test_with_more_groups_than_picks_no_group_is_asked_twice():
    pool, labels, _ = clusters([100] * 3)
    patients, known = np.arange(300) % 24, []
    for _ in range(3):
        known += choose(round_of(pool, labels, known, 8, groups=patients)).rows
    assert sorted(patients[known]) == list(range(24))
