import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

from ulda_jax.propagation import neighbour_graph
from ulda_jax.propagation.unknown import fit_detectors


def flagged(detectors, features):
    likeness = normalize(features) @ detectors.directions.T + detectors.offsets
    return likeness.max(axis=1) < detectors.threshold


def blobs(counts, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    offsets = np.random.default_rng(seed).standard_normal((len(labels), 32), np.float32)
    return np.eye(32, dtype="f")[labels] + 0.1 * offsets + 0.2, labels


@pytest.mark.parametrize("shots", [(20, 1, 1), (20, 20, 2), (5, 5, 5), (50, 3, 1)])
@pytest.mark.parametrize("pool", [(), (100, 100, 100)], ids=["labels alone", "with a folder"])
def test_about_a_tenth_of_every_class_is_unknown_however_few_its_labels(shots, pool):
    graph, shares = neighbour_graph(blobs(pool, 999)[0]) if pool else None, []
    for seed in range(40):
        detectors = fit_detectors(*blobs(shots, seed), graph)
        shares.append(flagged(detectors, blobs([100] * 4, 100 + seed)[0]).reshape(4, -1).mean(1))
    *known, other = np.mean(shares, axis=0)
    assert 0.05 < known[0] < 0.16
    assert max(known) < 0.16
    assert other > 0.9


def test_the_folder_shows_a_digit_with_no_label_that_the_labels_alone_miss():
    features, labels = load_digits(return_X_y=True)
    graph, caught, lost = neighbour_graph(features[::2]), [], []
    for missing in range(10):
        rows = np.concatenate([np.flatnonzero(labels == x)[:3] for x in range(10) if x != missing])
        fits = (fit_detectors(features[rows], np.arange(27) // 3, g) for g in (graph, None))
        said = np.array([flagged(fit, features[1::2]) for fit in fits])
        caught.append(said[:, labels[1::2] == missing].mean(axis=1))
        lost.append(said[0, labels[1::2] != missing].mean())
    with_folder, alone = np.mean(caught, axis=0)
    assert with_folder > max(0.5, alone + 0.3)
    assert np.mean(lost) < 0.16
