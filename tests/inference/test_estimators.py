"""Each interval against a closed form, and against the truth over many samples."""

import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import binom, binomtest
from sklearn.metrics import balanced_accuracy_score

from ulda_jax import UldaError
from ulda_jax.inference import accuracy, balanced_accuracy, rows_to_check, shares


def holds(estimate, truth):
    return estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def samples(size, drawn, count=300):
    random = np.random.default_rng(0)
    return (random.choice(size, drawn, replace=False) for _ in range(count))


@pytest.mark.parametrize("size", [1, 10, 50, 200])
def test_the_interval_covers_every_accuracy(size):
    bounds = np.array([accuracy(np.arange(size) < right)[1:] for right in range(size + 1)])
    truths = np.linspace(0, 1, 501)[:, None]
    held = (bounds[:, 0] <= truths) & (truths <= bounds[:, 1])
    assert (binom.pmf(np.arange(size + 1), size, truths) * held).sum(axis=1).min() > 0.945


@pytest.mark.parametrize("count", [0, 1, 17, 50])
def test_with_one_stratum_every_interval_is_scipys_wilson(count):
    answers, expected = np.arange(50) < count, binomtest(count, 50).proportion_ci(method="wilsoncc")
    (share,) = shares(np.zeros((10**6, 1), bool), np.arange(50), answers[:, None])
    for found in (share, accuracy(answers), balanced_accuracy(answers, np.zeros(50))):
        np.testing.assert_allclose(found, [count / 50, *expected], atol=1e-4)


def test_a_whole_folder_answered_leaves_no_doubt():
    truth = np.eye(3)[np.arange(40) % 3]
    found = shares(np.roll(truth, 1, axis=0), np.arange(40), truth)
    np.testing.assert_allclose(found, np.tile(truth.mean(axis=0)[:, None], 3))
    assert accuracy(truth[:, 0], population=40) == pytest.approx([0.35] * 3)


def test_skipping_the_hard_images_cannot_flatter():
    assert holds(accuracy([1] * 70 + [np.nan] * 30), 0.7)
    answers = np.where(np.arange(200) < 40, np.nan, 0)[:, None]
    assert holds(shares(np.zeros((1000, 1)), np.arange(200), answers)[0], 0.2)
    with pytest.raises(UldaError, match="one or more answers"):
        accuracy([np.nan])


@pytest.mark.parametrize(("bursts", "frames"), [(40, 5), (5, 40)])
def test_images_that_are_wrong_together_count_as_fewer(bursts, frames):
    random, clusters, held = np.random.default_rng(0), np.arange(200) // frames, []
    for _ in range(150):
        right = random.random(200) < random.beta(1.6, 0.4, bursts)[clusters]
        held.append([holds(accuracy(right, clusters=c), 0.8) for c in (clusters, None)])
    clustered, plain = np.mean(held, axis=0)
    assert clustered >= 0.93 > plain


@pytest.mark.parametrize("drawn", [8, 50, 200])
@pytest.mark.parametrize("wrong", [0.005, 0.1, 0.6])
def test_shares_hold_for_rare_classes_and_for_one_never_predicted(drawn, wrong):
    random, truth = np.random.default_rng(1), np.repeat(np.arange(4), [1700, 240, 40, 20])
    said = np.where(
        (random.random(2000) < wrong) | (truth == 3), random.integers(0, 3, 2000), truth
    )
    predicted = 0.8 * np.eye(4)[said] + 0.2 * np.eye(4)[random.integers(0, 3, 2000)]
    found = np.array([shares(predicted, r, np.eye(4)[truth[r]]) for r in samples(2000, drawn, 200)])
    true = np.bincount(truth) / 2000
    assert ((found[..., 1] <= true) & (true <= found[..., 2])).mean(axis=0).min() >= 0.93
    np.testing.assert_allclose(found[..., 0].sum(axis=1), 1)
    if drawn == 200:
        np.testing.assert_allclose(found[..., 0].mean(axis=0), true, atol=0.005)


def test_good_predictions_narrow_a_share_and_useless_ones_cost_little():
    random = np.random.default_rng(0)
    truth = random.random(5000) < 0.3
    predicted = np.stack([truth ^ (random.random(5000) < x) for x in (0.05, 0.5)] + [truth * 0], 1)
    found = [shares(predicted, r, np.tile(truth[r, None], 3)) for r in samples(5000, 200, 30)]
    good, useless, alone = np.mean(np.diff(found)[..., 1], axis=0)
    assert good < 0.6 * alone
    assert useless < 1.02 * alone


def test_with_no_sample_nothing_is_claimed():
    assert shares(np.eye(2)[[0, 0, 0, 1]], [], np.zeros((0, 2))) == [(0.75, 0, 1), (0.25, 0, 1)]


def test_balanced_accuracy_is_scikit_learns_and_holds_the_truth():
    random, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 12, 4])
    hits = random.random((200, 56)) < np.array([0.9, 0.7, 0.5])[truth]
    assert np.mean([holds(balanced_accuracy(right, truth), 0.7) for right in hits]) >= 0.93
    expected = balanced_accuracy_score(truth, np.where(hits[0], truth, (truth + 1) % 3))
    assert balanced_accuracy(hits[0], truth).value == pytest.approx(expected)


@pytest.mark.parametrize("wrong", [range(6), range(0, 12, 2), range(7, 12)])
def test_the_target_is_met_in_nine_tenths_of_all_possible_samples(wrong):
    right = ~np.isin(np.arange(12), wrong)
    counts = [rows_to_check(12, r, right[list(r)], 3) for r in combinations(range(12), 7)]
    assert 0.9 <= np.mean([np.sum(~right[count:]) <= 3 for count in counts]) < 1


def test_the_rows_to_check_are_not_many_more_than_are_needed():
    right = np.random.default_rng(0).random(1000) > 0.6 * np.exp(-np.arange(1000) / 250)
    counts = [rows_to_check(1000, rows, right[rows], 50) for rows in samples(1000, 300, 50)]
    assert np.mean(counts) < 1.4 * np.flatnonzero(~right)[-51]


def test_a_table_that_is_good_enough_needs_no_check():
    assert rows_to_check(1000, np.arange(0, 1000, 10), np.ones(100), 50) == 0
    assert rows_to_check(1000, np.arange(0, 1000, 100), np.ones(10), 50) == 950
    assert rows_to_check(10, np.arange(10), np.arange(10) != 3, 0) == 4


def test_importing_it_loads_nothing_slow():
    code = "import sys, ulda_jax.inference; print({'jax', 'scipy.stats'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
