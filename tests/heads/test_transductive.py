"""The transductive heads against POT, SciPy and scikit-learn."""

import jax
import numpy as np
import ot
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from ulda_jax import UldaError, geometry, heads
from ulda_jax.evaluation import few_shot
from ulda_jax.recipes import parts

RANDOM = np.random.default_rng(0)
CENTRES = RANDOM.random((3, 10))
SUPPORT, QUERY = (
    np.abs(CENTRES[np.arange(n) % 3] + 0.3 * RANDOM.normal(size=(n, 10))).astype("f")
    for n in (6, 15)
)
TARGETS = np.eye(3, dtype="f")[np.arange(6) % 3]
POWERED = normalize((np.concatenate([SUPPORT, QUERY]).astype(float) + 1e-6) ** 0.5)
S, Q = np.split(normalize(POWERED - POWERED.mean(axis=0)), [6])
MEANS = TARGETS.T @ S / 2


def ours(head):
    return np.asarray(jax.jit(head)(SUPPORT, TARGETS, QUERY))


def plan(cost, sharpness):
    rows, columns = cost.shape
    sums = np.ones(rows), np.full(columns, rows / columns)
    return ot.sinkhorn(*sums, cost, 1 / sharpness, "sinkhorn_log", numItermax=10_000)


def refined(shares):
    return (TARGETS.T @ S + shares.T @ Q) / (2 + shares.sum(axis=0))[:, None]


@pytest.mark.parametrize("sharpness", [1.0, 30.0])
def test_sinkhorn_agrees_with_pot_whatever_is_added_to_a_row_or_column(sharpness):
    cost = RANDOM.random((12, 4))
    shifted = cost + 20 * RANDOM.random((12, 1)) + 0.5 * RANDOM.random(4)
    actual = geometry.sinkhorn(shifted.astype("f"), sharpness, 2000)
    np.testing.assert_allclose(actual, plan(cost, sharpness), atol=1e-3)


def test_sinkhorn_fills_a_column_that_is_far_from_every_row():
    cost = RANDOM.random((12, 4)) + np.array([0, 0, 0, 1000])
    actual = geometry.sinkhorn(cost.astype("f"))
    np.testing.assert_allclose(actual, plan(cost - cost.min(axis=0), 10.0), atol=2e-3)


def test_pt_map_is_the_papers_algorithm_on_pots_plans():
    means = MEANS
    for _ in range(20):
        means = means + 0.2 * (refined(plan(cdist(Q, means, "sqeuclidean"), 3.0)) - means)
    expected = plan(cdist(Q, means, "sqeuclidean"), 3.0)
    np.testing.assert_allclose(np.exp(ours(heads.pt_map(sharpness=3.0))), expected, atol=2e-3)


def test_opta_fits_logistic_regression_to_the_prototypes_that_pot_transports():
    means = MEANS
    for _ in range(2):
        means = plan(cdist(Q, means, "sqeuclidean"), 3.0).T @ Q / 5
    fitted = LogisticRegression(C=10, fit_intercept=False, tol=1e-8).fit(normalize(means), range(3))
    actual = softmax(ours(heads.opta(sharpness=3.0, passes=2)), axis=1)
    np.testing.assert_allclose(actual, fitted.predict_proba(Q), atol=5e-3)


def test_soft_kmeans_is_expectation_maximisation():
    means = MEANS
    for _ in range(3):
        means = refined(softmax(-4 * cdist(Q, means, "sqeuclidean"), axis=1))
    actual = ours(heads.soft_kmeans(sharpness=4.0, steps=3))
    np.testing.assert_allclose(actual, -4 * cdist(Q, means, "sqeuclidean"), atol=1e-3)


def test_tim_descends_the_papers_loss():
    def logs(means, rows):
        return log_softmax(-2 / 2 * cdist(rows, means.reshape(3, -1), "sqeuclidean"), axis=1)

    def loss(means):
        chances = np.exp(logs(means, Q))
        information = entropy(chances.mean(axis=0)) - 0.1 * entropy(chances, axis=1).mean()
        return -0.1 * (logs(means, S) * TARGETS).sum() / 6 - information

    # The same steps of Adam, on SciPy's finite differences of the paper's loss.
    means, first, second = MEANS.ravel(), 0, 0
    for step in range(1, 21):
        slope = approx_fprime(means, loss)
        first, second = 0.9 * first + 0.1 * slope, 0.999 * second + 0.001 * slope**2
        means = means - 0.01 * first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.999**step))
    actual = softmax(ours(heads.tim(temperature=2.0, steps=20, rate=0.01)), axis=1)
    np.testing.assert_allclose(actual, np.exp(logs(means, Q)), atol=1e-3)
    assert loss(means) < loss(MEANS) - 0.01


def test_an_inductive_head_is_centred_on_its_support_alone():
    support, query = np.split(normalize(POWERED - POWERED[:6].mean(axis=0)), [6])
    expected = -cdist(query, TARGETS.T @ support / 2, "sqeuclidean") / 10
    np.testing.assert_allclose(ours(heads.transformed(heads.prototypes())), expected, atol=1e-5)


@pytest.mark.parametrize("name", parts.TRANSDUCTIVE_HEADS)
def test_the_queries_help_and_results_say_so(name):
    labels, random = np.arange(400) % 8, np.random.default_rng(1)
    features = 3 + random.normal(size=(8, 16))[labels] + 1.1 * random.normal(size=(400, 16))
    alone, together = (
        few_shot(features, labels, head=parts.any_head(x), episodes=60)
        for x in ("prototypes", name)
    )
    assert together.accuracy > alone.accuracy + 4
    assert (alone.transductive, together.transductive) == (False, True)
    with pytest.raises(UldaError, match=f"{name} is transductive"):
        parts.head(name)
