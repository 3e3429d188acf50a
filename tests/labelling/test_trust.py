"""What predict says of itself: audits, doubts, copies and the unknown, on known answers."""

import numpy as np
import pytest
from scipy.stats import binom, binomtest
from sklearn.metrics import confusion_matrix
from ulda_jax.labelling.decider import fit_classes

from experiments.studies.frozen import calibration_error
from experiments.studies.labels import coverage
from ulda_jax.labelling.audit import audit_classes, draw_audit, estimate
from ulda_jax.propagation import neighbour_graph, next_rows


def blobs(counts, noise, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    offsets = np.random.default_rng(seed).standard_normal((len(labels), 32), np.float32)
    return np.eye(32, dtype="f")[labels] + noise * offsets + 0.2, labels.astype(str)


@pytest.mark.parametrize("size", [1, 10, 50, 200])
def test_the_interval_is_scipys_and_covers_every_accuracy(size):
    bounds = np.array([estimate(right, size)[1:] for right in range(size + 1)]) / 100
    for right in {0, 1, size // 3, size}:
        expected = binomtest(right, size).proportion_ci(method="wilsoncc")
        np.testing.assert_allclose(bounds[right], expected, atol=1e-4)
    truths = np.linspace(0, 1, 501)[:, None]
    held = (bounds[:, 0] <= truths) & (truths <= bounds[:, 1])
    assert (binom.pmf(np.arange(size + 1), size, truths) * held).sum(axis=1).min() > 0.945


@pytest.mark.parametrize("right", [300, 480, 590, 600])
def test_200_simulated_audits_hold_the_truth(right):
    assert coverage(np.full(600, "a"), np.where(np.arange(600) < right, "a", "b"), 0) >= 92


def test_an_audit_is_even_and_leaves_out_what_is_labelled():
    draws = [draw_audit(12, 5, excluded=[0, 1], seed=seed) for seed in range(1000)]
    assert all(len(set(rows)) == 5 for rows in draws)
    np.testing.assert_allclose(np.bincount(np.ravel(draws)), [0, 0, *[500] * 10], rtol=0.1)


def test_recalls_and_confusions_are_scikit_learns():
    truth, said = np.random.default_rng(0).choice(["a", "b", "c"], (2, 60)).tolist()
    audit, matrix = audit_classes(truth, said), confusion_matrix(truth, said)
    assert list(audit.recalls.values()) == list(zip(matrix.diagonal(), matrix.sum(1), strict=True))
    assert all(matrix["abc".index(t), "abc".index(s)] == n for t, s, n in audit.confusions)
    assert [n for *_, n in audit.confusions] == sorted(matrix[~np.eye(3, dtype=bool)])[::-1]


@pytest.mark.parametrize("noise", [0.2, 0.4])
def test_confidence_is_calibrated_after_30_suggested_labels(noise):
    errors = []
    for seed in range(5):
        features, truth = blobs([150] * 4, noise, seed)
        graph = neighbour_graph(features)
        picks = next_rows(graph, features[:0], truth[:0], 30, seed=seed)
        decider = fit_classes(features[picks], truth[picks].tolist(), graph=graph)
        scores = decider.scores(features)
        errors.append(calibration_error(scores.confidence, scores.best.astype(str) == truth))
    assert np.mean(errors) < 10


@pytest.mark.parametrize("head", ["cosine", "auto"])
def test_flipped_labels_are_doubted_first(head):
    features, truth = blobs([10] * 10, 0.15, 0)
    given = np.where(np.arange(100) % 10 == 3, np.roll(truth, 20), truth)
    doubts = fit_classes(features, given.tolist(), head=head).doubts
    assert {doubt.row for doubt in doubts[:10]} == set(range(3, 100, 10))
    assert all(doubt.likelier == truth[doubt.row] for doubt in doubts[:10])


@pytest.mark.parametrize("head", ["cosine", "auto"])
def test_copies_change_neither_the_check_nor_the_fit(head):
    features, labels = blobs([40], 1.0, 0)[0], list("abcd" * 10)
    once = fit_classes(features, labels, head=head)
    thrice = fit_classes(np.tile(features, (3, 1)), labels * 3, head=head)
    assert (thrice.copies, thrice.check.accuracy) == (80, once.check.accuracy)
    assert once.check.accuracy < 50
    np.testing.assert_allclose(
        *(x.scores(features).probabilities for x in (once, thrice)), atol=1e-4
    )


@pytest.mark.parametrize("shots", [(20, 1, 1), (20, 20, 2), (5, 5, 5), (50, 3, 1)])
def test_about_a_tenth_of_every_class_is_unknown_however_few_its_labels(shots):
    flagged = []
    for seed in range(40):
        features, labels = blobs(shots, 0.1, seed)
        fresh, _ = blobs([100] * 4, 0.1, 100 + seed)
        unknown = fit_classes(features, labels.tolist(), head="cosine").scores(fresh).unknown
        flagged.append(unknown.reshape(4, 100).mean(axis=1))
    *known, other = np.mean(flagged, axis=0)
    assert 0.05 < known[0] < 0.16
    assert max(known) < 0.16
    assert other > 0.9
