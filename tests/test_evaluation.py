import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

from ulda_jax import Head, UldaError, heads
from ulda_jax.episodes.testing import draw_tasks
from ulda_jax.evaluation import few_shot, linear_probe

LABELS = np.arange(2000) % 10
NOISE = np.random.default_rng(0).standard_normal((2000, 10), np.float32)


def test_scores_are_chance_on_noise_and_perfect_on_separated_classes():
    chance = few_shot(NOISE, LABELS, episodes=1001)
    assert chance.accuracy == pytest.approx(20, abs=0.6)
    assert chance.ci95 == pytest.approx(196 * (0.2 * 0.8 / 75 / 1001) ** 0.5, rel=0.25)
    assert few_shot(NOISE + 50 * np.eye(10)[LABELS], LABELS, episodes=1001)[:5] == (
        5,
        1,
        100,
        0,
        1001,
    )


def test_what_the_classes_are_called_changes_nothing():
    features, names = (
        NOISE + np.eye(10)[LABELS],
        ["z", None, (1, 2), 7, "7", -1, 2.5, b"", "", 10**9],
    )
    expected = few_shot(features, LABELS, episodes=50)
    for labels in ([names[i] for i in LABELS], jnp.asarray(100 - 3 * LABELS), LABELS.astype(str)):
        assert few_shot(features, labels, episodes=50) == expected


def test_a_head_that_answers_by_position_scores_chance():
    by_position = jnp.eye(5).repeat(15, axis=0)
    for head in (
        Head(means, lambda *_: by_position),
        heads.TransductiveHead(lambda *_: by_position),
    ):
        assert few_shot(NOISE, LABELS, episodes=500, head=head).accuracy == pytest.approx(20, abs=1)


@pytest.mark.parametrize("size", [2000, 200])
def test_unbalanced_queries_have_dirichlet_shares_and_none_is_in_the_support(size):
    tasks = draw_tasks(LABELS[:size], (600, 5, 2, 15), 0, dirichlet=2.0)
    classes = LABELS[tasks.support[..., 0]]
    assert (LABELS[tasks.query] == np.take_along_axis(classes, tasks.labels, axis=1)).all()
    assert not (tasks.query[:, :, None, None] == tasks.support[:, None]).any()
    counts = (tasks.labels[..., None] == np.arange(5)).sum(axis=1)
    assert stats.kstest(counts[:, 0] / 75, stats.beta(2, 8).cdf).statistic < 0.07
    different = [len(set(row)) for row in tasks.query]
    assert different == np.minimum(counts, size // 10 - 2).sum(axis=1).tolist()


def test_transport_loses_its_lead_where_queries_are_unbalanced():
    def score(head, dirichlet):
        features = NOISE + 3 * np.eye(10)[LABELS]
        return few_shot(features, LABELS, shots=5, episodes=60, head=head, dirichlet=dirichlet)

    transport = heads.pt_map(power=1.0, steps=3)
    unbalanced = score(transport, 2.0)
    assert score(transport, 0).accuracy > unbalanced.accuracy + 10
    assert (unbalanced.transductive, unbalanced.dirichlet) == (True, 2.0)


def test_a_linear_probe_nears_the_bayes_rate_and_scores_only_what_it_was_not_fitted_to():
    two = LABELS % 2
    probe = linear_probe(NOISE + 2 * (two - 0.5)[:, None] * np.eye(10)[0], two, held_out=0.5)
    assert probe.accuracy == pytest.approx(100 * stats.norm.cdf(1), abs=probe.ci95)
    assert (probe.classes, probe.images) == (2, 1000)
    assert linear_probe(NOISE.reshape(100, 200), two[:100]).accuracy < 75  # which it could learn


@pytest.mark.parametrize("cost", [0.003, 0.1])
def test_a_probes_cost_is_the_inverse_of_its_penalty(cost, monkeypatch):
    fit, gradients = LogisticRegression.fit, []

    def fit_and_measure(self, rows, labels):
        errors = special.softmax(fit(self, rows, labels).decision_function(rows), axis=1)
        errors[np.arange(len(labels)), labels] -= 1
        gradients.extend([errors.T @ rows, self.coef_ / cost])
        return self

    monkeypatch.setattr(LogisticRegression, "fit", fit_and_measure)
    linear_probe(NOISE + np.eye(10)[LABELS], LABELS, cost=cost)
    of_loss, of_penalty = gradients  # which cancel at the optimum
    assert np.linalg.norm(of_loss + of_penalty) < 0.1 * np.linalg.norm(of_penalty)


def means(features, targets):
    return targets.T @ features


def with_row(value):
    return np.where(np.arange(2000)[:, None] == 7, value, NOISE)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": with_row(np.nan)}, "Row 7 of the features is not finite"),
        ({"features": with_row(-np.inf)}, "not finite"),
        ({"head": Head(lambda x, y: x.T @ y, lambda w, x: jnp.sqrt(x @ w))}, "head's scores"),
        ({"head": Head(means, lambda w, x: w @ x.T)}, r"shape \(5, 75\), but must give \(75, 5\)"),
        ({"head": Head(means, lambda w, x: (x @ w.T)[:1])}, r"shape \(1, 5\)"),
        ({"head": heads.TransductiveHead(lambda s, y, x: x)}, r"shape \(75, 10\)"),
        ({"head": Head(means, lambda w, x: (x - x.mean(0)) @ w.T)}, "it is transductive"),
        ({"head": Head(means, lambda w, x: 1e-9 * (x @ w.T).cumsum(0))}, "it is transductive"),
        ({"dirichlet": -1}, "dirichlet must be above 0"),
        ({"labels": LABELS[1:]}, "1999 labels"),
        ({"labels": np.eye(10)[LABELS]}, "one hashable label"),
        ({"ways": 11}, "need 11 classes, but the data has 10"),
        ({"shots": 190}, "need 205 images a class"),
    ],
)
def test_what_cannot_be_scored_is_refused(changes, message):
    with pytest.raises(UldaError, match=message):
        few_shot(**{"features": NOISE, "labels": LABELS, "episodes": 10} | changes)
