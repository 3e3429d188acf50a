import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from ulda_jax import UldaError, propagation
from ulda_jax.propagation import fit_auto, neighbour_graph, next_rows, score
from ulda_jax.propagation.graph import positions
from ulda_jax.propagation.spreading import sources


def blobs(sizes, noise=0.1, width=24):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    random = np.random.default_rng(0)
    return np.eye(width, dtype="f")[labels] + noise * random.standard_normal(
        (len(labels), width), "f"
    ), labels


def some_of_each(labels, count, seed=0):
    random = np.random.default_rng(seed)
    return np.concatenate(
        [random.permutation(np.flatnonzero(labels == c))[:count] for c in np.unique(labels)]
    )


def recall(fit, features, labels):
    return balanced_accuracy_score(labels, score(fit.linear, features).argmax(axis=1))


@pytest.fixture(scope="module")
def digits():
    features, labels = load_digits(return_X_y=True)
    return features, labels, neighbour_graph(features)


@pytest.mark.parametrize("sizes", [(2, 3, 7), (20, 30, 70)], ids=["wide", "tall"])
def test_the_linear_head_is_scikit_learns_ridge_with_balanced_classes(sizes):
    features, labels = blobs(sizes, noise=0.5)
    directions, targets = normalize(features), np.eye(3)[labels]
    weights = 1 / (3 * np.array(sizes))[labels]
    spread = weights @ np.square(directions - weights @ directions).sum(axis=1)
    oracle = Ridge(0.3 * spread / len(labels)).fit(directions, targets, sample_weight=weights)
    linear = propagation.fit_linear(features, targets)
    np.testing.assert_allclose(score(linear, features), oracle.predict(directions), atol=1e-4)
    np.testing.assert_allclose(
        jax.jit(score)(linear, 7 * features), score(linear, features), atol=1e-5
    )


def test_the_graph_links_nearest_neighbours_and_nothing_else(digits):
    _, _, graph = digits
    nearest = NearestNeighbors(n_neighbors=20).fit(positions(graph)).kneighbors_graph()
    expected, linked = (nearest + nearest.T).toarray() > 0, graph.links.toarray() > 0
    assert (expected != linked).sum() <= 8  # ties
    np.testing.assert_allclose(graph.links.toarray(), graph.links.toarray().T, atol=1e-6)


def test_spreading_is_close_to_the_closed_form():
    features, labels = blobs([100, 60, 40], noise=0.4)
    graph, known = neighbour_graph(features), some_of_each(labels, 3)
    targets = np.eye(3)[labels[known]]
    start = sources(graph, features[known]) @ targets
    mass = np.linalg.solve(np.eye(200) - 0.9 * graph.links.toarray(), start)
    expected = normalize(mass / mass.sum(axis=0), norm="l1")
    np.testing.assert_allclose(
        propagation.spread_labels(graph, features[known], targets), expected, atol=0.04
    )


def test_the_gain_holds_on_images_that_the_graph_never_saw(digits):
    features, labels, _ = digits
    pool, fresh = slice(0, None, 2), slice(1, None, 2)
    graph, gains = neighbour_graph(features[pool]), []
    for seed in range(5):
        known = some_of_each(labels[pool], 1, seed)
        fits = [fit_auto(g, features[pool][known], labels[pool][known]) for g in (graph, None)]
        gains.append(np.subtract(*(recall(fit, features[fresh], labels[fresh]) for fit in fits)))
    assert np.mean(gains) > 0.05


def test_it_falls_back_when_the_classes_cut_across_the_groups():
    features, _ = blobs([150] * 8, noise=0.15, width=200)
    labels = np.random.default_rng(1).integers(2, size=len(features))
    features[:, -1] = 0.15 * (2 * labels - 1)  # no louder than the noise
    graph, known = neighbour_graph(features), some_of_each(labels, 150)
    fit = fit_auto(graph, features[known], labels[known])
    assert fit.spread <= 0.2
    assert recall(fit, features, labels) > 0.95


def test_held_out_logits_are_those_of_a_fit_without_the_label(monkeypatch):
    monkeypatch.setattr("ulda_jax.propagation.auto._best_spread", lambda *_: 0.7)
    monkeypatch.setattr("ulda_jax.propagation.auto._RARITY", 0.0)
    features, labels = blobs([80, 60, 40], noise=0.3)
    graph, known = neighbour_graph(features), np.array([0, 1, 2, 80, 81, 140])
    fit = fit_auto(graph, features[known], labels[known])
    assert sorted(fit.rows) == [0, 1, 2, 3, 4]  # the last is its class's only one
    for row, logits in zip(fit.rows, fit.logits, strict=True):
        rest = np.delete(known, row)
        without = fit_auto(graph, features[rest], labels[rest]).linear
        np.testing.assert_allclose(logits, score(without, features[known[[row]]])[0], atol=1e-3)


def test_a_rare_class_does_not_swallow_a_common_one():
    features, labels = blobs([900, 30, 15], noise=0.15)
    known = some_of_each(labels, 1)
    assert (
        recall(
            fit_auto(neighbour_graph(features), features[known], labels[known]), features, labels
        )
        > 0.97
    )


def test_a_rare_class_is_less_inflated_and_still_found(monkeypatch):
    features, labels = blobs([950, 50], noise=0.4)
    graph, known = neighbour_graph(features), [*range(26), *range(950, 954)]
    ours = fit_auto(graph, features[known], labels[known])
    again = fit_auto(graph, features[known], labels[known], spread=ours.spread)
    np.testing.assert_allclose(*(score(x.linear, features) for x in (ours, again)), atol=1e-6)
    monkeypatch.setattr("ulda_jax.propagation.auto._RARITY", 0.0)
    equal = fit_auto(graph, features[known], labels[known])
    errors = [np.sum(score(x.linear, features).argmax(axis=1) != labels) for x in (ours, equal)]
    assert errors[0] < 0.7 * errors[1]
    assert recall(ours, features, labels) > 0.78


def test_more_labels_for_the_common_class_do_not_cost_the_rare_ones():
    features, labels = blobs([900, 60, 60], noise=0.2)
    graph, rare = neighbour_graph(features), [900, 960]
    few, many = (
        fit_auto(graph, features[known], labels[known])
        for known in ([0, 1, *rare], [*range(60), *rare])
    )
    assert many.spread == few.spread > 0.5
    assert recall(many, features, labels) > recall(few, features, labels) - 0.01


@pytest.mark.parametrize("count", [1, 2, 3, 19, 20, 40])
@pytest.mark.parametrize("noise", [0.0, 0.05], ids=["copies", "distinct"])
def test_tiny_pools_and_exact_copies_give_the_right_classes(count, noise):
    features, labels = blobs([20, 20], noise)
    order = np.arange(40).reshape(2, 20).T.ravel()[:count]
    graph = neighbour_graph(features[order])
    assert recall(fit_auto(graph, features[[0, 20]], labels[[0, 20]]), features, labels) == 1
    assert set(labels[order][next_rows(graph, features[:0], labels[:0], 2)]) == set(labels[order])


@pytest.mark.parametrize("labels", [[0, 0], [0, 2], [-1, 0], [0, 1, 1]])
def test_labels_that_are_not_numbered_from_zero_are_refused(labels):
    with pytest.raises(UldaError, match="numbered from 0"):
        fit_auto(None, np.eye(2), np.array(labels))


def test_memory_does_not_grow_past_the_most_nodes():
    def peak(size):
        features, labels = blobs([size // 2] * 2)
        distinct = np.arange(size)
        tracemalloc.start()
        graph = neighbour_graph(features, duplicates=distinct, most_nodes=1000)
        fit_auto(graph, features[[0, -1]], labels[[0, -1]])
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    assert peak(100_000) < 1.2 * peak(1000)


def test_thirty_picks_in_three_rounds_find_classes_of_one_per_cent():
    features, labels = blobs([1500, 300, 20, 20, 20])
    graph = neighbour_graph(features)
    for seed in range(3):
        known = []
        for _ in range(3):
            known += next_rows(graph, features[known], labels[known], 10, excluded=known, seed=seed)
        assert len(set(known)) == 30
        assert set(labels[known]) == set(range(5))


def test_picks_go_where_no_label_reaches_for_classes_and_for_tags():
    features, labels = blobs([100] * 4)
    graph, known = neighbour_graph(features), [0, 100]
    for said in (np.array(["a", "b"]), np.array([[1, np.nan], [0, 1]])):
        assert sorted(labels[next_rows(graph, features[known], said, 2)]) == [2, 3]


def test_picks_are_rows_of_the_whole_pool_even_once_the_nodes_run_out():
    features, labels = blobs([100] * 3)
    graph = neighbour_graph(features, most_nodes=60)
    assert sorted(labels[next_rows(graph, features[:0], labels[:0], 3)]) == [0, 1, 2]
    picks = next_rows(graph, features[:0], labels[:0], 250, excluded=range(100))
    assert len(picks) == len(set(picks)) > 190
    assert min(picks) >= 100


def test_importing_it_loads_nothing_slow():
    slow = {"jax", "sklearn", "scipy.sparse"}
    code = f"import sys, ulda_jax.propagation; print({slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
