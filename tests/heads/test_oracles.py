import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from ulda_jax.heads import baselines, convex, curved
from ulda_jax.heads import nearest_mean as prototypes


def episode(ways=5, shots=3, size=16):
    """Non-negative, overlapping classes, as a ReLU network gives."""
    random = np.random.default_rng(0)
    centres, labels = random.normal(size=(ways, size)), np.repeat(np.arange(ways), shots)
    support, query = np.maximum(
        0.5 + 0.7 * centres[labels] + random.normal(size=(2, len(labels), size)), 0
    ).astype("f")
    return support, np.eye(ways, dtype="f")[labels], query


def test_prototypes_are_minus_the_mean_squared_distance():
    support, targets, query = episode()
    expected = -cdist(query, support.reshape(5, 3, -1).mean(axis=1), "sqeuclidean") / 16
    np.testing.assert_allclose(
        jax.jit(prototypes.prototypes())(support, targets, query), expected, atol=1e-5
    )


def test_cosine():
    support, targets, query = episode()
    expected = 1 - cdist(query, normalize(support).reshape(5, 3, -1).mean(axis=1), "cosine")
    np.testing.assert_allclose(
        jax.jit(prototypes.cosine())(support, targets, query), expected, atol=1e-5
    )


def test_normalised_is_the_cosine_times_the_length_of_the_query():
    support, targets, query = episode()
    cosines = 1 - cdist(query, support.reshape(5, 3, -1).mean(axis=1), "cosine")
    expected = cosines * np.linalg.norm(query, axis=1, keepdims=True)
    np.testing.assert_allclose(
        jax.jit(prototypes.normalised())(support, targets, query), expected, atol=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(5, 1, 64), (20, 5, 64), (5, 50, 64), (5, 50, 1600)])
def test_svm_matches_scikit_learn(shape):
    support, targets, query = episode(*shape)
    oracle = LinearSVC(
        C=0.1, multi_class="crammer_singer", fit_intercept=False, tol=1e-7, max_iter=10**6
    )
    expected = oracle.fit(support, targets.argmax(axis=1)).decision_function(query)
    np.testing.assert_allclose(jax.jit(convex.svm())(support, targets, query), expected, atol=0.01)


def test_svm_converges_on_features_that_mostly_point_one_way():
    """As a network trained with this head gives: few dimensions, far from the origin."""
    support, targets, query = episode(20, 5, 12)
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(64, 12)))[0].T
    support, query = (np.float32(2.3 + x @ basis) for x in (support, query))
    oracle = LinearSVC(
        C=0.1, multi_class="crammer_singer", fit_intercept=False, tol=1e-6, max_iter=10**6
    )
    expected = oracle.fit(support, targets.argmax(axis=1)).decision_function(query)
    np.testing.assert_allclose(jax.jit(convex.svm())(support, targets, query), expected, atol=0.02)


def test_ridge_matches_scikit_learn():
    support, targets, query = episode()
    expected = Ridge(50, fit_intercept=False).fit(support, targets).predict(query)
    np.testing.assert_allclose(
        jax.jit(convex.ridge())(support, targets, query), expected, atol=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "factory", [convex.svm, convex.ridge, curved.poincare, curved.lorentz, curved.kernel]
)
def test_gradients_match_finite_differences(factory):
    with jax.enable_x64():
        support, targets, query = (jnp.asarray(x, "float64") for x in episode())
        loss = jax.jit(
            jax.value_and_grad(
                lambda s: -(jax.nn.log_softmax(factory()(s, targets, query)) * targets).sum()
            )
        )
        gradient = loss(support)[1]
        for direction in np.random.default_rng(0).normal(size=(3, *support.shape)):
            slope = (
                loss(support + 1e-6 * direction)[0] - loss(support - 1e-6 * direction)[0]
            ) / 2e-6
            assert float(jnp.sum(gradient * direction)) == pytest.approx(float(slope), rel=5e-3)


def test_nearest_neighbours_votes_as_scikit_learn_does():
    support, targets, query = episode()
    expected = KNeighborsClassifier(3).fit(support, targets.argmax(axis=1)).predict_proba(query)
    votes = 3 * jax.jit(baselines.knn())(support, targets, query)
    np.testing.assert_allclose(np.floor(votes), 3 * expected)


def test_linear_matches_scikit_learn():
    support, targets, query = episode()
    oracle = LogisticRegression(C=10, fit_intercept=False, tol=1e-8).fit(
        normalize(support), targets.argmax(axis=1)
    )
    chances = jax.nn.softmax(jax.jit(baselines.linear())(support, targets, query))
    np.testing.assert_allclose(chances, oracle.predict_proba(normalize(query)), atol=2e-3)


def test_cluster_matching_falls_back_to_the_nearest_labelled_cluster():
    head = baselines.cluster_matching(np.array([[0.0], [10.0], [14.0]], "f"))
    logits = head(jnp.array([[1.0], [15.0]]), jnp.eye(2), jnp.array([[4.0], [9.0], [13.0]]))
    assert logits.argmax(axis=1).tolist() == [0, 1, 1]


@pytest.mark.parametrize("factory", [curved.poincare, curved.lorentz])
def test_hyperbolic_heads_become_prototypes_as_curvature_vanishes(factory):
    flat = jax.jit(prototypes.prototypes())(*episode())
    np.testing.assert_allclose(jax.jit(factory(1e-4))(*episode()), flat, atol=2e-3)


def test_kernel_head_is_minus_the_squared_mmd():
    support, targets, query = episode()
    gamma = 1 / cdist(support, support, "sqeuclidean").mean()
    expected = [
        2 * rbf_kernel(query, x, gamma).mean(axis=1) - rbf_kernel(x, x, gamma).mean() - 1
        for x in support.reshape(5, 3, -1)
    ]
    np.testing.assert_allclose(
        jax.jit(curved.kernel())(support, targets, query).T, expected, atol=1e-5
    )
