"""What predict says of itself: confidence, doubts and copies, on known answers."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import confusion_matrix

from experiments.studies.frozen import calibration_error
from ulda_jax import UldaWarning
from ulda_jax.labelling.fitting import fit_classes
from ulda_jax.labelling.recalls import audit_classes
from ulda_jax.propagation import neighbour_graph, next_rows


def blobs(counts, noise, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    offsets = np.random.default_rng(seed).standard_normal((len(labels), 32), np.float32)
    return np.eye(32, dtype="f")[labels] + noise * offsets + 0.2, labels.astype(str)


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
        classifier = fit_classes(features[picks], truth[picks].tolist(), graph=graph)
        scores = classifier.scores(features)
        errors.append(calibration_error(scores.confidence, scores.best.astype(str) == truth))
    assert np.mean(errors) < 10


@pytest.mark.parametrize("head", ["cosine", "auto"])
def test_flipped_labels_are_doubted_first(head):
    features, truth = blobs([10] * 10, 0.15, 0)
    given = np.where(np.arange(100) % 10 == 3, np.roll(truth, 20), truth)
    doubts = fit_classes(features, given.tolist(), head=head).doubts
    assert {doubt.image for doubt in doubts} == set(range(3, 100, 10))
    assert all(doubt.likelier == truth[doubt.image] for doubt in doubts)


@pytest.mark.parametrize("head", ["cosine", "auto"])
def test_copies_change_neither_the_check_nor_the_fit(head):
    features, labels = blobs([40], 1.0, 0)[0], list("abcd" * 10)
    once = fit_classes(features, labels, head=head)
    with pytest.warns(UldaWarning, match="80 of the labelled images are copies"):
        thrice = fit_classes(np.tile(features, (3, 1)), labels * 3, head=head)
    assert thrice.check.accuracy == once.check.accuracy
    assert once.check.accuracy < 50
    np.testing.assert_allclose(
        *(x.scores(features).probabilities for x in (once, thrice)), atol=1e-4
    )


def test_hard_images_are_not_taken_for_slips():
    features, truth = blobs([100] * 3, 0.55, 0)
    classifier = fit_classes(features, truth.tolist())
    assert classifier.check.accuracy < 80
    assert len(classifier.doubts) <= 3


def test_slips_into_a_rare_class_do_not_vouch_for_each_other():
    features, truth = blobs([180, 10, 10], 0.15, 0)
    given = np.r_[["1", "2"] * 5, truth[10:]]
    listed = {doubt.image for doubt in fit_classes(features, given.tolist()).doubts}
    assert len(listed & set(range(10))) >= 8 > 4 * len(listed - set(range(10)))


def test_nine_in_ten_are_right_at_a_confidence_of_nine_tenths():
    features, truth = load_digits(return_X_y=True)
    features = np.random.default_rng(0).normal(features, 6).astype("f")
    graph, right = neighbour_graph(features, most_nodes=600), []
    for start in range(4):
        known = np.arange(start, len(truth), 11)
        classifier = fit_classes(features[known], truth[known], np.arange(len(known)), graph=graph)
        scores = classifier.scores(np.delete(features, known, axis=0))
        right += list(
            (scores.best == np.delete(truth, known))[np.abs(scores.confidence - 0.9) < 0.04]
        )
    assert np.mean(right) == pytest.approx(0.9, abs=0.04)


def test_an_audit_takes_a_rare_classes_surplus_rows_away():
    surplus = np.zeros(2)
    for seed in range(4):
        features, truth = blobs([490, 490, 20], 0.4, seed)
        drawn = np.random.default_rng(seed).permutation(990)[:200]
        known = np.r_[drawn, 990:1000]  # and ten of the rare class, which were looked for
        graph = neighbour_graph(features)
        for at, sampled in enumerate((None, known < 990)):
            fit = fit_classes(features[known], truth[known].tolist(), graph=graph, sampled=sampled)
            surplus[at] += np.sum(fit.scores(features).best[truth != "2"] == 2)
    assert surplus[1] < 0.7 * surplus[0]
